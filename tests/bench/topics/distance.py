"""A worker whose broker and database are a network away."""

import itertools
import subprocess
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import psycopg2

from ..baselines import timed
from ..report import Report
from ..sender import WARM_UP_JOBS, Sender, Work
from ..stage import BUSY, PRINT, Stage, tool

ONE_WAY_MS = 5
DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671, "postgres": 5432, "postgresql": 5432}
# Enough that the distant worker, too, always finds jobs in the queue.
IN_FLIGHT = 4 * BUSY


def delayed(stage: Stage, url: str) -> str:
    """Return a URL that reaches the same server through a delaying proxy."""
    parts = urlsplit(url)
    assert parts.hostname, "the proxy needs servers that listen on TCP"
    server = (parts.hostname, str(parts.port or DEFAULT_PORTS[parts.scheme]))
    proxy = stage.spawn(tool("delay_proxy"), str(ONE_WAY_MS), *server, stdout=subprocess.PIPE)
    port = proxy.stdout.readline().decode().strip()
    assert port, "the proxy did not start"
    login, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{login}{at}127.0.0.1:{port}").geturl()


def measure_distance(stage: Stage, report: Report) -> None:
    # The proxies belong to the outer stage, so that they outlast the worker that uses them.
    with stage.another() as distant:
        database_url = delayed(stage, distant.deployment.database_url)
        amqp_url = delayed(stage, distant.deployment.services.amqp_url)
        stage.start_worker()
        distant.start_worker(SANDQ_AMQP_URL=amqp_url, SANDQ_DATABASE_URL=database_url)
        senders = {"sandq, distant": Sender(distant), "sandq, local": Sender(stage)}
        for sender in senders.values():
            sender.keep_busy([Work(PRINT)] * WARM_UP_JOBS, IN_FLIGHT)
        stage.pause()
        # Untimed, so that no container that a full worker needs starts during a round.
        for sender in senders.values():
            sender.keep_busy([Work(PRINT)] * stage.count(3 * IN_FLIGHT), IN_FLIGHT)
        with closing(psycopg2.connect(database_url, connect_timeout=10)) as connection:
            query = partial(connection.cursor().execute, "SELECT 1")
            report.row("a round trip through the proxy", partial(timed, query, 10), rate=False)
        works, seconds = itertools.repeat(Work(PRINT)), 0.1 if stage.quick else 1.5
        takes = {
            name: partial(sender.keep_busy, works, IN_FLIGHT, seconds)
            for name, sender in senders.items()
        }
        far, near = report.compare(takes, rounds=2)
    report.target("share of the local rate", far.per_second / near.per_second, ">=", 0.7)
