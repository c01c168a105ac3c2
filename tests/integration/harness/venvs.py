"""Virtual environments for other people's clients, cached by what they hold."""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandq"
INSTALL_TIMEOUT_S = 600


def venv(*requirements: str) -> Path:
    """Return the bin folder of an environment with these PyPI packages, such as "mcp==1.9.0"."""
    assert all("==" in each for each in requirements), f"pin each of {requirements}"
    identity = "\n".join([sys.version, *sorted(requirements)])
    folder = CACHE / f"venv-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Written last, so that an interrupted install is started afresh.
        marker = folder / "complete"
        if not marker.exists():
            _run(sys.executable, "-m", "venv", "--clear", folder)
            _run(folder / "bin/pip", "install", "--disable-pip-version-check", *requirements)
            marker.write_text(identity + "\n")
    return folder / "bin"


def run_client(script: str, requirements: tuple[str, ...], *args: str, input: str = "", env=None):
    """Run a script of clients/ with these packages and no proxy, and return the JSON it prints."""
    done = subprocess.run(
        [venv(*requirements) / "python", Path(__file__).parents[1] / "clients" / script, *args],
        input=input,
        env=os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _run(*argv: str | Path) -> None:
    done = subprocess.run(
        argv, capture_output=True, text=True, timeout=INSTALL_TIMEOUT_S, check=False
    )
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}"
