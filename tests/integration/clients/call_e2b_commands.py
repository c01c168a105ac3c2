"""Runs commands and a terminal with E2B's SDK, and prints what came of each as JSON."""

import asyncio
import json

from e2b import AsyncSandbox, CommandExitException, PtySize, Sandbox


def failure(call, *args, **options) -> list:
    try:
        call(*args, **options)
    except CommandExitException as error:
        return [error.exit_code, error.error, error.stdout, error.stderr]
    except Exception as error:
        return [type(error).__name__, str(error)]
    return []


def in_foreground(commands) -> dict:
    pieces = []
    commands.run("mkdir sub; echo 'export FROM_PROFILE=yes' >~/.profile")
    commands.run("printf '\\xe2\\x82'; sleep 0.2; printf '\\xac'", on_stdout=pieces.append)
    show = 'echo "$PWD $OWN $FROM_PROFILE $(command -v pip) $(readlink /dev/fd/0)"'
    return {
        "pieces": pieces,
        "setting": commands.run(show, cwd="~/sub", envs={"OWN": "é"}).stdout,
        "other_shell": commands.run("print('''it's $HOME''')", shell=["python3", "-c"]).stdout,
        "exit": failure(commands.run, "echo out; echo err >&2; exit 3"),
        "timeout": failure(commands.run, "sleep 60", timeout=0.3),
        "no_folder": failure(commands.run, "true", cwd="absent"),
        "root": failure(commands.run, "true", user="root"),
    }


def in_background(commands) -> dict:
    cat = commands.run("cat", background=True, stdin=True, envs={"A": "b"}, cwd="/tmp")
    sleeper = commands.run("sleep 60", background=True)
    listed = {each.pid: each for each in commands.list()}[cat.pid]
    cat.send_stdin("one ")
    commands.stream_input(cat.pid, ["two ", b"three"])
    cat.close_stdin()
    return {
        "listed": [listed.cmd, listed.args, listed.envs, listed.cwd, listed.tag],
        "echoed": cat.wait().stdout,
        "no_stdin": failure(sleeper.send_stdin, "x"),
        "kills": [sleeper.kill(), sleeper.kill()],
        "killed": failure(sleeper.wait),
        "connect_to_ended": failure(commands.connect, sleeper.pid),
    }


async def in_terminal(sandbox_id: str) -> dict:
    shown = []
    pty = (await AsyncSandbox.connect(sandbox_id)).pty
    first = await pty.create(PtySize(rows=24, cols=80), on_data=lambda _: None)
    await first.disconnect()
    second = await pty.connect(first.pid, on_data=shown.append)
    await pty.resize(first.pid, PtySize(rows=30, cols=100))
    await pty.send_stdin(
        first.pid, b'echo "<$(stty size) $FROM_PROFILE $(command -v pip)>"; exit\n'
    )
    return {"terminal_exit": (await second.wait()).exit_code, "terminal": b"".join(shown).decode()}


sandbox = Sandbox.create()
seen = in_foreground(sandbox.commands) | in_background(sandbox.commands)
seen |= asyncio.run(in_terminal(sandbox.sandbox_id))
doomed = sandbox.commands.run("sleep 60", background=True)
sandbox.kill()
seen["mid_command"] = failure(doomed.wait)
seen["after_kill"] = failure(sandbox.commands.run, "true")
print(json.dumps(seen))
