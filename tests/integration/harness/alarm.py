"""A broker that is short of memory, and so blocks publishers."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .services import required

ALARM = "{resource_limit, memory, node()}"


def _evaluate(expression: str) -> None:
    required("SANDQ_DEV_DIR")
    command = [str(Path(__file__).with_name("users.sh")), expression]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=300)


@contextmanager
def memory_alarm() -> Iterator[None]:
    _evaluate(f"ok = rabbit_alarm:set_alarm({{{ALARM}, []}}).")
    try:
        yield
    finally:
        _evaluate(f"ok = rabbit_alarm:clear_alarm({ALARM}).")
