"""The broker and the database that tests run against."""

import os
import shlex
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pika
import psycopg2
import psycopg2.extras

from .paths import ROOT


def required(name: str) -> str:
    value = os.environ.get(name)
    assert value, f'{name} is not set: run scripts/dev services; eval "$(scripts/dev env)"'
    return value


def enter_stack(folder: Path) -> None:
    """Point this process's environment at the stack in that folder."""
    os.environ["SANDQ_DEV_DIR"] = str(folder)
    exports = subprocess.check_output([ROOT / "scripts/dev", "env"], text=True, timeout=60)
    os.environ.update(word.split("=", 1) for word in shlex.split(exports) if "=" in word)


def connect_broker(url: str) -> pika.BlockingConnection:
    parameters = pika.URLParameters(url)
    # A blocking connection sends no heartbeats while its test is busy elsewhere.
    parameters.heartbeat = 0
    parameters.blocked_connection_timeout = 60
    return pika.BlockingConnection(parameters)


def run_sql(url: str, query: str, params=None) -> list:
    """Return rows as named tuples. Each call connects anew, so a restart does no harm."""
    options = "-c statement_timeout=300s"
    with closing(psycopg2.connect(url, connect_timeout=10, options=options)) as connection:
        connection.autocommit = True
        cursor = connection.cursor(cursor_factory=psycopg2.extras.NamedTupleCursor)
        cursor.execute(query, params)
        return cursor.fetchall() if cursor.description else []


class Services:
    """The stack of `scripts/dev` that the environment names."""

    def __init__(self) -> None:
        self.amqp_url = required("SANDQ_AMQP_URL")
        self.database_url = required("SANDQ_DATABASE_URL")
        self._stopped: set[str] = set()
        connect_broker(self.amqp_url).close()
        run_sql(self.database_url, "SELECT 1")

    @property
    def amqps_url(self) -> str:
        """Needs a stack created with SANDQ_DEV_TLS=1, as does `ca_file`."""
        return required("SANDQ_DEV_AMQPS_URL")

    @property
    def ca_file(self) -> str:
        return required("SANDQ_DEV_CA_FILE")

    def url_of_database(self, name: str) -> str:
        return urlsplit(self.database_url)._replace(path=f"/{name}").geturl()

    def stop(self, server: str) -> None:
        """Stop "broker" or "database"; it is started again when the test ends, at the latest."""
        self._stopped.add(server)
        self._control("stop", server)

    def start(self, server: str) -> None:
        self._control("start", server)
        self._stopped.discard(server)

    def restart(self, server: str) -> None:
        self.stop(server)
        self.start(server)

    def restore(self) -> None:
        for server in sorted(self._stopped):
            self.start(server)

    def _control(self, action: str, server: str) -> None:
        # Without it, scripts/dev would act on the checkout's stack, which may be another one.
        required("SANDQ_DEV_DIR")
        command = [ROOT / "scripts/dev", action, server]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=300)
