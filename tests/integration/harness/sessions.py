"""Sessions as a client sees them, and two workers of which only one takes from the queue."""

import base64
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg2

from .client import Client
from .deployment import Deployment
from .engine import docker
from .fleet import JOB_USER, PATIENCE, await_metric, name_of
from .waiting import wait_until
from .worker import Worker

# Counts its runs in `n`, says that it has started, and lasts until Session.release.
HELD = """import os, time
n = globals().get("n", 0) + 1
print("started")
while not os.path.exists("/tmp/go"):
    time.sleep(0.02)
os.remove("/tmp/go")
n"""

WHOLE = {"not_kept": [], "processes_ended": 0}


def start_worker(deployment: Deployment, config: str | None = None, **env) -> Worker:
    """One that can be watched, and that stops without waiting for what a test has left."""
    env = {"SANDQ_SESSIONS_DRAIN_GRACE_S": 0, "SANDQ_WORKER_DRAIN_TIMEOUT_S": 5} | env
    return deployment.start_worker(config, env, args=["--listen", "127.0.0.1:0"])


def ok(result: dict) -> dict:
    assert result["status"] == "ok", result
    return result


def refusal(result: dict) -> tuple[str, str | None]:
    return result["status"], result.get("error", {}).get("code")


def content(file: dict) -> bytes:
    return base64.b64decode(file["content_base64"])


def pieces(client: Client, correlation_id: str) -> list[dict]:
    return [
        message.json()
        for message in client.inbox
        if (message.properties.type, message.properties.correlation_id)
        == ("output", correlation_id)
    ]


def await_output(client: Client, correlation_id: str) -> list[dict]:
    def arrived() -> list[dict]:
        client.poll(0.1)
        return pieces(client, correlation_id)

    return wait_until(arrived, PATIENCE, "live output")


class Session:
    """`common` holds fields for every step, such as the tenant."""

    def __init__(self, client: Client, name: str | None = None, **common) -> None:
        self.client = client
        self.name = name or uuid.uuid4().hex
        self.worker = self.language = ""
        self._common = common

    def send(self, **fields) -> str:
        return self.client.send({"session": self.name, **self._common, **fields})

    def step(self, op: str, **fields) -> dict:
        return self.client.receive(self.send(op=f"session.{op}", **fields))

    def open(self, language: str = "python", **fields) -> "Session":
        self.worker = ok(self.step("open", language=language, **fields))["worker"]
        self.language = language
        return self

    def pin(self) -> "Session":
        """Leave a process running, so that it is not paused to make room."""
        self.bash("sleep 600 &")
        return self

    def close(self) -> None:
        self.step("close")

    def run(self, code: str, **fields) -> dict:
        return self.client.receive(self.send(code=code, **fields))

    def value(self, code: str, **fields) -> str | None:
        return ok(self.run(code, **fields)).get("value")

    def bash(self, code: str, **fields) -> str:
        return ok(self.run(code, language="bash", **fields))["stdout"]

    def write(self, path: str, data: bytes, **fields) -> dict:
        file = {"path": path, "content_base64": base64.b64encode(data).decode(), **fields}
        return self.step("write", files=[file])

    def read(self, path: str, **fields) -> bytes:
        return content(ok(self.step("read", paths=[path], **fields))["files"][0])

    def begin(self, code: str = HELD, **fields) -> str:
        """Send a turn, and return its correlation id once it has printed something."""
        sent = self.send(code=code, **{"stream": True, "limits": {"timeout_ms": 600_000}} | fields)
        await_output(self.client, sent)
        return sent

    def container(self) -> str:
        """Only for its worker's latest session."""
        filters = [f"--filter=label=sandq.worker={self.worker}", "--filter=name=sandq-session-"]
        return docker("ps", "--quiet", *filters).split()[0]

    def release(self) -> None:
        docker("exec", "--user", JOB_USER, self.container(), "touch", "/tmp/go")


def start_owner(deployment: Deployment, config: str | None = None, **env) -> Worker:
    """A worker for `deafened`."""
    env = {"SANDQ_CONCURRENCY": 1, "SANDQ_WORKER_MAX_WAITING": 0, "SANDQ_WORKER_LOOKAHEAD": 0} | env
    return start_worker(deployment, config, **env)


@contextmanager
def deafened(deployment: Deployment, owner: Worker, **properties) -> Iterator[None]:
    """Leave the only worker's slot free, but let it take nothing more from the queue.

    It holds a job that seems to be running elsewhere. So each step goes to a worker that is started
    afterwards, and has to be passed on.
    """
    plug = {"id": "plug", "language": "bash", "code": ""}
    client = deployment.client()
    ok(client.call(plug, **properties))
    await_metric(owner, "sandq_deliveries_held", 0)
    with closing(psycopg2.connect(deployment.database_url)) as connection:
        connection.cursor().execute("SELECT pg_advisory_lock(hashtextextended('elsewhere', 0))")
        deployment.sql(
            "UPDATE code_executions SET status = 'running', worker = 'elsewhere'"
            " WHERE id = 'plug' AND worker = %s",
            [name_of(owner)],
        )
        client.send(plug, **properties)
        await_metric(owner, "sandq_deliveries_held", 1)
        yield
        deployment.sql("UPDATE code_executions SET status = 'ok' WHERE id = 'plug'")


def attempts(deployment: Deployment, job_id: str) -> list[str]:
    query = "SELECT status FROM code_executions WHERE id = %s ORDER BY run"
    return [row.status for row in deployment.sql(query, [job_id])]


def state_of(deployment: Deployment, session: Session) -> str | None:
    rows = deployment.sql("SELECT state FROM sessions WHERE name = %s", [session.name])
    return rows[0].state if rows else None


def checkpoints(deployment: Deployment, session: Session) -> int:
    query = "SELECT id FROM checkpoints WHERE automatic AND session = %s"
    return len(deployment.sql(query, [session.name]))


def await_checkpoint(deployment: Deployment, session: Session, after="-infinity") -> None:
    """Wait until it holds the session's last step."""
    query = (
        "SELECT id FROM sessions AS s JOIN checkpoints ON session_run = opened_run AND automatic"
        " WHERE s.name = %s AND taken_at > %s AND session_is_saved(s)"
    )
    wait_until(lambda: deployment.sql(query, [session.name, after]), PATIENCE, "a checkpoint")


def outdate_checkpoints(deployment: Deployment, name: str = "%") -> None:
    """Have a crash lose these sessions, whether or not they have been quiet for long enough."""
    deployment.sql("UPDATE sessions SET pruned_changes = 1e9 WHERE name LIKE %s", [name])
