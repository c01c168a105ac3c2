"""Further users of the stack's broker, for as long as a test needs them."""

import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from .services import Services, required


@dataclass
class User:
    name: str
    url: str


def _for_each(names: list[str], *calls: str) -> None:
    """One run of rabbitmqctl for all, since each takes a second."""
    required("SANDQ_DEV_DIR")
    steps = ", ".join(f'ok = rabbit_auth_backend_internal:{call}, <<"tests">>)' for call in calls)
    listed = ", ".join(f'<<"{name}">>' for name in names)
    command = [Path(__file__).with_suffix(".sh"), f"[begin {steps} end || Name <- [{listed}]]."]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=300)


@contextmanager
def broker_users(services: Services, *roles: str, writes: str = ".*") -> Iterator[list[User]]:
    """Each may read every queue, and none may pass for another."""
    names = [f"{role}-{uuid.uuid4().hex[:8]}" for role in roles]
    password = uuid.uuid4().hex
    parts = urlsplit(services.amqp_url)
    server = parts.netloc.rpartition("@")[2]
    permit = f'set_permissions(Name, <<"/">>, <<".*">>, <<"{writes}">>, <<".*">>'
    _for_each(names, f'add_user(Name, <<"{password}">>', permit)
    try:
        yield [
            User(name, parts._replace(netloc=f"{name}:{password}@{server}").geturl())
            for name in names
        ]
    finally:
        _for_each(names, "delete_user(Name")
