"""The Docker engine, seen through its own command line rather than through sandq."""

import os
import subprocess

# An engine that hangs stays so, and each further test would wait for it.
unanswered: list[str] = []


def engine_address() -> str:
    return os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"


def assert_engine_answers() -> None:
    assert not unanswered, f"the engine hangs, since {unanswered[0]}; restart Docker"


def docker(*args: str, check: bool = True, timeout: float = 120) -> str:
    assert_engine_answers()
    try:
        done = subprocess.run(
            ["docker", "--host", engine_address(), *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        unanswered.append(f"`docker {args[0]}` got no answer in {timeout} s")
        raise
    assert not check or done.returncode == 0, f"docker {' '.join(args)}: {done.stderr}"
    return done.stdout
