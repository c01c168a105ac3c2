"""Web servers of a test's own on loopback addresses, for jobs with an allow-list to call."""

import hashlib
import json
import random
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


def noise(size: int) -> bytes:
    return random.Random(size).randbytes(size)


class Authority:
    """A certificate authority, with a server's certificate for one address."""

    def __init__(self, folder: Path, address: str) -> None:
        def issue(name: str, *options: str) -> None:
            command = "openssl req -x509 -config /dev/null -nodes -days 2 -newkey ec"
            command += f" -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name}"
            command += f" -keyout {name}.key -out {name}.pem -addext subjectKeyIdentifier=hash"
            extensions = [each if each[0] == "-" else f"-addext={each}" for each in options]
            subprocess.run(command.split() + extensions, cwd=folder, check=True, timeout=60)

        issue("ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
        signed = ("-CA=ca.pem", "-CAkey=ca.key", "authorityKeyIdentifier=keyid")
        issue("server", *signed, f"subjectAltName=IP:{address}")
        self.pem = (folder / "ca.pem").read_text()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "server.pem", folder / "server.key")


class Site(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, address: str, authority: Authority | None = None) -> None:
        super().__init__((address, 0), _Handler)
        self.port = self.server_address[1]
        self.host = f"{address}:{self.port}"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        self.connections = 0
        self.open = set()
        self.barrier = None
        self._authority = authority
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_bind(self) -> None:
        # The base class would also ask DNS for the address's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def verify_request(self, request, client_address) -> bool:
        self.connections += 1
        return True

    def finish_request(self, request, client_address) -> None:
        with suppress(OSError):
            if self._authority:
                request = self._authority.context.wrap_socket(request, server_side=True)
            self.open.add(request)
            with request:
                super().finish_request(request, client_address)
        self.open.discard(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def do_GET(self) -> None:
        route, _, argument = self.path[1:].partition("/")
        if route == "redirect":
            self._answer(b"", 302, Location=unquote(argument))
        elif route == "noise":
            self._answer(noise(int(argument)))
        elif route == "headers":
            self._answer(json.dumps(self.headers.items()).encode())
        elif route == "echo":
            self._answer(b"")
            while data := self.rfile.read1(65536):
                self.wfile.write(data)
        else:
            if route == "meet":
                self.server.barrier.wait(60)
            self._answer(f"hello from {self.server.host}".encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(hashlib.sha256(body).hexdigest().encode())

    def _answer(self, body: bytes, status: int = 200, **headers: str) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_) -> None:
        pass
