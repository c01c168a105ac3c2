"""Each of a worker's three links works over TLS, and refuses a server that it cannot trust."""

import shutil
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import engine_address
from harness.fleet import Fleet
from harness.forwarder import TlsForwarder


def issue(folder: Path, name: str, *options: str | Path) -> None:
    request = ["openssl", "req", "-x509", "-config", "/dev/null", "-nodes", "-subj", f"/CN={name}"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
    subprocess.run([*request, *key, *files, *options], check=True, capture_output=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """The engine's CA, with a server and a client; and a stranger, who signed nothing."""
    folder = tmp_path_factory.mktemp("certificates")
    for authority in ("ca", "stranger"):
        issue(folder, authority, "-addext", "basicConstraints=critical,CA:TRUE")
    signed = ["-CA", folder / "ca.pem", "-CAkey", folder / "ca.key"]
    issue(folder, "server", *signed, "-addext", "subjectAltName=DNS:localhost")
    issue(folder, "client", *signed, "-addext", "extendedKeyUsage=clientAuth")
    return folder


@contextmanager
def tls_front(target: str, certificates: Path):
    """Offers a server only to clients with a certificate, as `dockerd --tlsverify` does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    context.load_verify_locations(certificates / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    forwarder = TlsForwarder(target, context)
    try:
        yield forwarder
    finally:
        forwarder.cut()


@pytest.fixture(scope="module")
def engine(certificates):
    with tls_front(engine_address(), certificates) as front:
        yield front


@pytest.fixture
def settings(deployment, services, certificates, engine):
    """Returns the environment that puts one link on TLS, trusting the right CA or a wrong one."""

    def of(link: str, trusted: bool = True) -> dict:
        ca_file = services.ca_file if trusted else certificates / "stranger.pem"
        if link == "broker":
            return {"SANDQ_AMQP_URL": services.amqps_url, "SANDQ_AMQP_CA_FILE": ca_file}
        if link == "database":
            url = deployment.database_url.replace("127.0.0.1", "localhost")
            return {"SANDQ_DATABASE_URL": f"{url}?sslmode=verify-full&sslrootcert={ca_file}"}
        folder = deployment.folder
        shutil.copy(certificates / ("ca.pem" if trusted else "stranger.pem"), folder / "ca.pem")
        shutil.copy(certificates / "client.pem", folder / "cert.pem")
        shutil.copy(certificates / "client.key", folder / "key.pem")
        return {"DOCKER_HOST": engine.url, "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": folder}

    return of


def refusal(deployment, env: dict) -> str:
    done = deployment.cli("worker", env=env)
    assert done.returncode == 1
    assert "consuming" not in done.stderr
    return done.stderr


def test_jobs_run_with_all_three_links_on_tls(deployment, settings):
    fleet = Fleet(deployment)
    env = settings("broker") | settings("database") | settings("engine")
    for _ in range(2):
        fleet.start_busy(**env)
    fleet.start(**env)
    text = "0123456789" * 90_000

    fleet.send("large", "cat", {"stdin": text})

    assert fleet.await_reply("large")["stdout"] == text
    fleet.finish()


@pytest.mark.parametrize(
    ("link", "complaint"),
    [("broker", "amqp.ca_file"), ("database", "certificate verify"), ("engine", "certificate")],
)
def test_a_wrong_ca_is_refused(deployment, settings, link, complaint):
    assert complaint in refusal(deployment, settings(link, trusted=False))


@pytest.mark.parametrize(
    ("link", "complaint"),
    [("broker", "hostname"), ("database", "does not match"), ("engine", "subject name")],
)
def test_a_certificate_for_another_name_is_refused(deployment, settings, link, complaint):
    env = {k: str(v).replace("localhost", "127.0.0.1") for k, v in settings(link).items()}

    assert complaint in refusal(deployment, env)


def test_the_broker_gets_a_client_certificate_on_each_connection(deployment, certificates):
    fleet = Fleet(deployment)
    with tls_front(deployment.services.amqp_url, certificates) as broker:
        env = {
            "SANDQ_AMQP_URL": broker.url.replace("amqp:", "amqps:"),
            "SANDQ_AMQP_CA_FILE": certificates / "ca.pem",
        }
        assert "cannot reach the broker" in refusal(deployment, env)
        env["SANDQ_AMQP_CERT_FILE"] = certificates / "client.pem"
        env["SANDQ_AMQP_KEY_FILE"] = certificates / "client.key"
        workers = [fleet.start_busy(**env) for _ in range(2)]

        broker.cut()
        broker.restore()

        for worker in workers:
            worker.wait_for_log("consuming jobs", count=2)
        fleet.finish()
