"""A loopback relay that can be cut, to make a server unreachable without touching it."""

import socket
import threading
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


def pump(source: socket.socket, sink: socket.socket) -> None:
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        # A half-close is how an attached container sees the end of its input.
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        shut_down(source, sink)


class Forwarder:
    """Relays to `target`, a unix:// URL or any with a port. `url` is the one to use instead."""

    def __init__(self, target: str) -> None:
        self.port = 0
        self._target = target
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._listener = None
        self._acceptor = None
        self.restore()

    @property
    def url(self) -> str:
        parts = urlsplit(self._target)
        if parts.scheme == "unix":
            return f"tcp://127.0.0.1:{self.port}"
        credentials, at, _ = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{credentials}{at}127.0.0.1:{self.port}").geturl()

    def cut(self) -> None:
        """Drop every connection, and refuse new ones."""
        if self._listener is None:
            return
        shut_down(self._listener)
        self._acceptor.join(30)
        self._listener.close()
        self._listener = None
        with self._lock:
            shut_down(*self._sockets)

    def restore(self) -> None:
        """Accept connections again, on the same port."""
        if self._listener is not None:
            return
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()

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
            self._sockets |= {near, far}
        threading.Thread(target=self._relay, args=[near, far], daemon=True).start()

    def _relay(self, near: socket.socket, far: socket.socket) -> None:
        backwards = threading.Thread(target=pump, args=[far, near], daemon=True)
        backwards.start()
        pump(near, far)
        # Ends with the connection, so with cut() at the latest.
        backwards.join()
        with self._lock:
            self._sockets -= {near, far}
            near.close()
            far.close()
