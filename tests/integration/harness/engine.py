"""The Docker engine, seen through its own command line rather than through sandq."""

import os
import subprocess
from collections.abc import Iterable
from functools import cache

# An engine that hangs stays so, and each further test would wait for it.
unanswered: list[str] = []


@cache
def engine_address() -> str:
    question = ["docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"]
    return os.environ.get("DOCKER_HOST") or subprocess.check_output(question, text=True).strip()


def assert_engine_answers() -> None:
    assert not unanswered, f"the engine hangs, since {unanswered[0]}; restart Docker"


def _run(args: tuple[str, ...], timeout: float) -> subprocess.CompletedProcess:
    return subprocess.run(
        ["docker", "--host", engine_address(), *args],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def _note_if_hung(command: str) -> None:
    try:
        _run(("info",), 30)
    except subprocess.TimeoutExpired:
        unanswered.append(f"neither `docker {command}` nor `docker info` got an answer")


def remove_containers(containers: Iterable[str]) -> None:
    """One at a time, since Docker 20.10 can deadlock when two leave a network at once."""
    for container in containers:
        # Unchecked, since the engine may be removing it already.
        docker("rm", "--force", container, check=False)


def docker(*args: str, check: bool = True, timeout: float = 120) -> str:
    assert_engine_answers()
    try:
        done = _run(args, timeout)
    except subprocess.TimeoutExpired:
        _note_if_hung(args[0])
        raise
    assert not check or done.returncode == 0, f"docker {' '.join(args)}: {done.stderr}"
    return done.stdout
