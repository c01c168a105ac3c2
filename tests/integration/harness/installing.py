"""Installs sandq into private folders, and uses it from there."""

import os
import shutil
import subprocess
from pathlib import Path

from .paths import ROOT, sandq_binary


def run(*command, cwd: Path | None = None, env: dict | None = None, timeout: float = 300) -> str:
    """Return the output of a command that must succeed."""
    done = attempt(*command, cwd=cwd, env=env, timeout=timeout)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def attempt(*command, cwd: Path | None = None, env: dict | None = None, timeout: float = 300):
    # What `make test` was given is not meant for a make that a test starts.
    ignored = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "PREFIX", "DESTDIR", "SYSCONFDIR", "BUILD")
    inherited = {name: value for name, value in os.environ.items() if name not in ignored}
    return subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=inherited | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


class BuiltCheckout:
    """A copy of the checkout that holds the program under test, so that nothing is compiled."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        left_out = shutil.ignore_patterns(".*", "build", "tests", "__pycache__")
        shutil.copytree(ROOT, folder, symlinks=True, ignore=left_out)
        (folder / "build").mkdir()
        shutil.copy(sandq_binary(), folder / "build/sandq")

    def command(self, *args: str) -> list:
        return ["make", "--silent", f"--directory={self.folder}", "--old-file=build/sandq", *args]

    def make(self, *args: str) -> str:
        return run(*self.command(*args))


class DpkgRoot:
    """A root folder with a package database of its own. The libraries are this machine's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "var/lib/dpkg").mkdir(parents=True)

    def dpkg(self, *args) -> str:
        where = [f"--root={self.folder}", "--log=/dev/null"]
        how = "--force-depends,not-root,script-chrootless,bad-path"
        return run("dpkg", *where, how, *args)


def files_under(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_runs_jobs(program: Path, deployment, monkeypatch) -> None:
    """What a new user does first: prepare the images, and run a job without and with a worker."""
    monkeypatch.setenv("SANDQ_BIN", str(program))
    built = deployment.cli("images", "build", timeout=1800)
    assert (built.returncode, built.stderr.count("is ready")) == (0, 4), built.stderr

    no_servers = {"SANDQ_AMQP_URL": None, "SANDQ_DATABASE_URL": None}
    local = deployment.cli("run", "--local", "-l", "python", "-c", "print(6 * 7)", env=no_servers)
    assert (local.returncode, local.stdout) == (0, "42\n"), local.stderr

    worker = deployment.start_worker()
    assert Path(f"/proc/{worker.pid}/exe").resolve() == program.resolve()
    queued = deployment.cli("run", "--id", "first", "-l", "js", "-c", "console.log(7 * 8)")
    assert (queued.returncode, queued.stdout) == (0, "56\n"), queued.stderr
    assert deployment.sql("SELECT id, status FROM code_executions") == [("first", "ok")]
