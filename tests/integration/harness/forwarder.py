"""A loopback relay that can be cut or stalled, to make a server unreachable without touching it."""

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit


def connect(url: str) -> socket.socket:
    parts = urlsplit(url)
    if parts.scheme != "unix":
        connection = socket.create_connection((parts.hostname, parts.port), timeout=10)
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(parts.path)
    return connection


def shut_down(*sockets: socket.socket) -> None:
    """Wake the threads that are blocked on these sockets, which closing them would not."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def copy_bytes(
    source: socket.socket, sink: socket.socket, inspect: Callable[[bytes], None]
) -> None:
    try:
        while data := source.recv(65536):
            inspect(data)
            sink.sendall(data)
        inspect(b"")
        # A half-close is how an attached container sees the end of its input.
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        shut_down(source, sink)


class Forwarder:
    """Relays to `target`, a unix:// URL or any with a port. `url` is the one to use instead."""

    def __init__(self, target: str) -> None:
        self.port = 0
        self.accepted = 0
        self._target = target
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._listener = None
        self._acceptor = None
        self._marker: bytes | None = None
        self._frozen = False
        self._stalled = threading.Event()
        self._flowing = threading.Event()
        self.restore()

    @property
    def url(self) -> str:
        parts = urlsplit(self._target)
        if parts.scheme == "unix":
            return f"tcp://127.0.0.1:{self.port}"
        credentials, at, _ = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{credentials}{at}127.0.0.1:{self.port}").geturl()

    def stall_at(self, marker: bytes) -> None:
        """Hold up each connection that sends these bytes, before the server has seen them."""
        self._stalled.clear()
        self._flowing.clear()
        self._marker = marker

    def freeze(self) -> None:
        """Carry nothing either way, and close nothing, as a broken network does."""
        self._flowing.clear()
        self._frozen = True

    def await_stall(self, timeout: float = 60) -> None:
        assert self._stalled.wait(timeout), f"nobody sent {self._marker!r} within {timeout} s"

    def cut(self) -> None:
        """Drop every connection, with whatever a stall holds, and refuse new ones."""
        if self._listener is None:
            return
        shut_down(self._listener)
        self._acceptor.join(30)
        self._listener.close()
        self._listener = None
        with self._lock:
            shut_down(*self._sockets)
        self._end_stall()

    def restore(self, stall_at: bytes | None = None) -> None:
        """End a stall or a freeze, and accept connections again on the same port."""
        self._end_stall()
        if stall_at:
            self.stall_at(stall_at)
        if self._listener is not None:
            return
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()

    def _end_stall(self) -> None:
        self._marker = None
        self._frozen = False
        self._flowing.set()

    def _hold_if_frozen(self, _data: bytes) -> None:
        if self._frozen:
            self._flowing.wait()

    def _hold_if_marked(self, data: bytes) -> None:
        self._hold_if_frozen(data)
        if (marker := self._marker) and marker in data:
            self._stalled.set()
            self._flowing.wait()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                self._admit(listener.accept()[0])

    def _admit(self, near: socket.socket) -> None:
        try:
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far = connect(self._target)
        except OSError:
            near.close()
            return
        with self._lock:
            self.accepted += 1
            self._sockets |= {near, far}
        threading.Thread(target=self._relay, args=[near, far], daemon=True).start()

    def _relay(self, near: socket.socket, far: socket.socket) -> None:
        backwards = threading.Thread(
            target=copy_bytes, args=[far, near, self._hold_if_frozen], daemon=True
        )
        backwards.start()
        copy_bytes(near, far, self._hold_if_marked)
        # Ends with the connection, so with cut() at the latest.
        backwards.join()
        self._forget(near, far)

    def _forget(self, near: socket.socket, far: socket.socket) -> None:
        with self._lock:
            self._sockets -= {near, far}
            near.close()
            far.close()


class TlsForwarder(Forwarder):
    """Offers TLS, for the name "localhost", in front of a server that has none."""

    def __init__(self, target: str, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__(target)

    @property
    def url(self) -> str:
        return super().url.replace("127.0.0.1", "localhost")

    def _relay(self, near: socket.socket, far: socket.socket) -> None:
        # One thread for both directions, since a TLS socket cannot be shared between two.
        with suppress(OSError), self._context.wrap_socket(near.dup(), server_side=True) as secure:
            # Room for whole records, so that none waits in the library, unseen by select.
            while data := (source := select.select([secure, far], [], [])[0][0]).recv(65536):
                (far if source is secure else secure).sendall(data)
        self._forget(near, far)
