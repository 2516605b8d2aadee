"""A body that arrives in chunks."""

from io import BytesIO


class Buffer:
    """Most bodies come in one chunk, which is kept as it is. A list of tiny chunks would take 40 times their size."""

    def __init__(self) -> None:
        self._first = b""
        self._joined: BytesIO | None = None

    def write(self, chunk: bytes) -> None:
        if self._joined is not None:
            self._joined.write(chunk)
        elif not self._first:
            self._first = chunk
        else:
            self._joined = BytesIO()
            self._joined.writelines((self._first, chunk))
            self._first = b""

    def take(self) -> bytes:
        """All that was written. The buffer is then empty."""
        data = self._first if self._joined is None else self._joined.getvalue()
        self._first = b""
        self._joined = None
        return data
