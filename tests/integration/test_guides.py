"""The commands of each page in docs/guides work, in order, and print what the page shows.

A `text` block is the output of the `sh` block before it, and `...` in it stands for anything.
"""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from harness.installing import BuiltCheckout
from harness.paths import sandq_binary
from harness.sanitizers import assert_no_report

GUIDES = ROOT / "docs/guides"
END_OF_STEP = "--- end of step ---\n"

# Starts what the installed unit would start, as a child of the guide's shell.
SYSTEMCTL = r"""
declare -A unit_pids
systemctl() {
    local unit command
    for unit in "${@:2}"; do
        [[ $unit != --now ]] || continue
        if [[ $1 == restart ]]; then kill "${unit_pids[$unit]}"; wait "${unit_pids[$unit]}"; fi
        command=$(sed -n 's/^ExecStart=//p' "$DESTDIR/usr/lib/systemd/system/$unit.service")
        CREDENTIALS_DIRECTORY=$DESTDIR/etc/sandq env -u SANDQ_CONFIG \
            bash -c "exec $DESTDIR$command" &>>"$DESTDIR/$unit.log" &
        unit_pids[$unit]=$!
    done
}
"""


@dataclass
class Step:
    commands: str
    output: str | None = None


def blocks_of(guide: str) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```$", (GUIDES / guide).read_text(), re.S | re.M)


def steps_of(guide: str) -> list[Step]:
    steps: list[Step] = []
    for kind, text in blocks_of(guide):
        assert kind in ("sh", "text", "json")
        if kind == "sh":
            steps.append(Step(text))
        elif kind == "text":
            steps[-1].output = text
    return steps


def free_addresses(*addresses: str) -> dict[str, str]:
    """Return a free address to use in place of each."""
    with ExitStack() as stack:
        holders = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in addresses]
        free = [f"127.0.0.1:{holder.getsockname()[1]}" for holder in holders]
    return dict(zip(addresses, free, strict=True))


def run_shell(script: str, folder: Path, env: dict[str, str]) -> tuple[int, str]:
    """Return the exit code and the output, once what the script started has stopped too."""
    stop_children = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    with subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", stop_children + script],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output, _ = shell.communicate(timeout=300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    return shell.returncode, output


def follow(steps: list[Step], folder: Path, env: dict[str, str], replacements: dict[str, str]):
    script = "".join(f"{step.commands}printf %s '{END_OF_STEP}'\n" for step in steps)
    for shown, real in (replacements | free_addresses("127.0.0.1:8080", "127.0.0.1:9464")).items():
        script = script.replace(shown, real)

    code, output = run_shell(script, folder, env)

    print(output)
    for log in folder.glob("*/*.log"):
        print(f"--- {log}\n{log.read_text()}")
        assert_no_report(log.read_text(), log.name)
    assert_no_report(output, "the guide's commands")
    *outputs, _ = output.split(END_OF_STEP)
    assert code == 0, f"this step failed:\n{steps[min(len(outputs), len(steps) - 1)].commands}"
    for step, printed in zip(steps, outputs, strict=True):
        if step.output is not None:
            pattern = ".*".join(map(re.escape, step.output.strip().split("...")))
            assert re.fullmatch(pattern, printed.strip(), re.S), f"{step.commands}\n{printed}"


@pytest.mark.parametrize("guide", ["agent-sandbox.md", "grading.md"])
def test_a_guide_that_follows_the_demo(guide, deployment, tmp_path):
    deployment.start_worker()
    (tmp_path / "build").mkdir()
    (tmp_path / "build/sandq").symlink_to(sandq_binary())
    # The environment already names the deployment, which stands in for the demo's stack.
    follow(steps_of(guide), tmp_path, deployment.environment(), {"scripts/dev env": "true"})


def test_the_mcp_settings_name_the_command_that_the_guide_runs():
    (settings,) = (text for kind, text in blocks_of("agent-sandbox.md") if kind == "json")
    server = json.loads(settings)["mcpServers"]["sandq"]
    command = " ".join([server["command"], *server["args"], "<<"])
    assert any(step.commands.startswith(command) for step in steps_of("agent-sandbox.md"))


def test_the_production_guide(deployment, tmp_path):
    package, images, accounts, *rest = steps_of("production.md")
    # These two would change this machine. test_install.py installs the package.
    assert "apt install" in package.commands
    assert "add_user" in accounts.commands
    root = tmp_path / "root"
    BuiltCheckout(tmp_path / "checkout").make("install", "PREFIX=/usr", f"DESTDIR={root}")
    # pg_dump must be as new as the server.
    folders = [f"{root}/usr/bin", os.environ.get("SANDQ_POSTGRES_BIN"), os.environ["PATH"]]
    env = {"PATH": ":".join(filter(None, folders)), "DESTDIR": root}
    env |= {"SANDQ_AMQP_URL": None, "SANDQ_DATABASE_URL": None}
    replacements = {
        "amqp://sandq:PASSWORD@broker.example.com": deployment.services.amqp_url,
        "postgresql://sandq:PASSWORD@db.example.com/sandq": deployment.database_url,
        "=/etc/sandq/": f"={root}/etc/sandq/",
    }
    follow([Step(SYSTEMCTL), images, *rest], tmp_path, deployment.environment(env), replacements)
