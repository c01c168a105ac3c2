"""Vault as it is deployed: mounts with slashes, tokens with few rights, and standbys."""

import ssl
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.vault import Vault

TOKEN = uuid.uuid4().hex
VALUE = "a value of 19 bytes"


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with closing(Vault(tmp_path_factory.mktemp("vault"))) as server:
        server.write("sys/mounts/teams/search/kv", type="kv", options={"version": "2"})
        server.put("prod/api", mount="teams/search/kv", key=VALUE)
        policy = 'path "teams/search/kv/data/prod/api" { capabilities = ["read"] }'
        server.write("sys/policies/acl/reader", policy=policy)
        server.write("auth/token/create", id=TOKEN, policies=["reader"], no_default_policy=True)
        yield server


class Standby(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(307)
        self.send_header("Location", self.server.active + self.path)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"moved")

    def log_message(self, *_):
        pass


@contextmanager
def standby(active: str, context: ssl.SSLContext | None = None) -> Iterator[ThreadingHTTPServer]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Standby) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        server.active, server.requests = active, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def use_secret(deployment, address: str, ca_file) -> dict:
    config = f"""secrets = {{ KEY = {{ vault = "teams/search/kv/prod/api"; field = "key"; }}; }};
        tenants = {{ default = {{ secrets = ["KEY"]; }}; }};
        vault = {{ address = "{address}"; token = "{TOKEN}"; ca_file = "{ca_file}"; }};"""
    deployment.start_worker(config, {"no_proxy": "127.0.0.1"})
    return deployment.run("bash", "echo ${#KEY}", secrets=["KEY"])


def test_a_mount_may_hold_slashes(deployment, vault):
    assert use_secret(deployment, vault.url, vault.ca_file)["stdout"] == f"{len(VALUE)}\n"


def test_a_standby_is_followed_to_the_active_server(deployment, vault):
    with standby(vault.url) as server:
        assert use_secret(deployment, server.url, vault.ca_file)["stdout"] == f"{len(VALUE)}\n"


def test_the_token_never_follows_a_redirect_out_of_tls(deployment, vault, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=standby"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    with standby(vault.url) as plain, standby(plain.url, context) as secure:
        result = use_secret(deployment, secure.url, certificate)

    assert "without TLS" in result["error"]["message"]
    assert (secure.requests, plain.requests) == (1, 0)
