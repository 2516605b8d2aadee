"""A connection remembers its last head. Nothing of that may show in the next one."""

from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.net.http_message import HeadReader

names = st.sampled_from([b"Authorization", b"authorization", b"Accept", b"X-Id", b"Host", b"Connection"])
values = st.sampled_from([b"", b"a", b"b", b"x-id", b"c" * 3000])
heads = st.lists(st.tuples(names, values), max_size=4)


@given(st.lists(heads, max_size=6))
def test_each_head_is_read_as_if_it_were_the_first(sent):
    reader = HeadReader(frozenset({b"host", b"connection"}))
    for head in sent:
        for name, value in head:
            reader.on_header(name, value)
        headers, lines, _ = reader.take_head()

        keys = {name.lower() for name, _ in head}
        assert headers == {key: b", ".join(value for name, value in head if name.lower() == key) for key in keys}
        withheld = {b"host", b"connection", *headers.get(b"connection", b"").split(b", ")}
        assert lines == b"".join(b"%b: %b\r\n" % field for field in head if field[0].lower() not in withheld)
        headers.clear()
