"""A loopback load balancer whose connections can be cut, can lose their answers, or can vanish without a word."""

import contextlib
import ctypes
import itertools
import socket
import struct
import threading

# Linux's socket options, and a filter program of one instruction: return 0, which drops the packet.
_SO_ATTACH_FILTER = 26
_SO_DETACH_FILTER = 27
_DROP = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))


class Network:
    def __init__(self, *ports):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self._targets = itertools.cycle(ports)
        self._sockets = []
        self._is_cut = False
        self.loses_answers = False
        self.lost_answers = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        while self._sockets:
            _end(self._sockets.pop())

    def mend(self):
        self._is_cut = self.loses_answers = False

    @contextlib.contextmanager
    def black_hole(self):
        """No packet gets an answer, not even TCP's own. The connections that were open stay so afterwards."""
        program = struct.pack("HP", 1, ctypes.addressof(_DROP))
        for each in (self._listener, *self._sockets):
            with contextlib.suppress(OSError):  # it has been closed
                each.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        yield
        self._listener.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=(near, next(self._targets)), daemon=True).start()

    def _connect(self, near, port):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            self._sockets += (near, far)
            if self._is_cut:
                return
            answers = threading.Thread(target=self._copy, args=(far, near, True), daemon=True)
            answers.start()
            self._copy(near, far, False)
            answers.join()

    def _copy(self, source, target, is_answer):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if is_answer and self.loses_answers:
                    self.lost_answers += data.startswith(b"HTTP/1.1 200")
                    break
                target.sendall(data)
        _end(source)
        _end(target)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._listener)
        self._listener.close()
        self.cut()


def _end(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
