"""Runs `!` lines and such cells as %%bash.

IPython would use a pty, which changes line ends and brings colours, and a thread. It would also
swallow the interrupt of a timeout.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

SCRIPT_MAGICS = ("sh", "bash", "perl", "ruby", "python", "python2", "python3", "pypy")


def register_magics(shell: Any) -> None:
    def pip(line: str) -> None:
        """Run pip, as `!pip` does."""
        shell.system(f"pip {line}")

    def conda(_: str) -> None:
        """Not available."""
        shell.refuse("a session has no conda; use %pip")

    shell.register_magic_function(pip)
    for name in "conda", "mamba", "micromamba":
        shell.register_magic_function(conda, magic_name=name)
    for name in "script", *SCRIPT_MAGICS:
        magic = partial(run_script, shell, "" if name == "script" else name)
        magic.__doc__ = shell.find_cell_magic(name).__doc__
        shell.register_magic_function(magic, "cell", name)


def shell_argv(line: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", line]


def run_line(line: str) -> int:
    return run(shell_argv(line), None, {})


def read_line(line: str) -> tuple[int, str]:
    done = subprocess.run(
        shell_argv(line), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    return done.returncode, done.stdout.decode(errors="replace")


def run_script(shell: Any, program: str, line: str, cell: str) -> None:
    parser = shell.magics_manager.registry["ScriptMagics"].shebang.parser
    options, argv = parser.parse_known_args(shlex.split(f"{program} {line}"))
    if not argv:
        shell.refuse("%%script needs the name of a program")
    variables = {"stdout": options.out, "stderr": options.err}
    with memory_file(cell if cell.endswith("\n") else cell + "\n") as script:
        if options.bg:
            start_script(shell.user_ns, argv, script, variables, options.proc)
            return
        texts = {stream: "" for stream, variable in variables.items() if variable}
        code = run(argv, script, texts)
    shell.user_ns.update({variables[stream]: text for stream, text in texts.items()})
    if code and options.raise_error:
        raise subprocess.CalledProcessError(code, argv[0])


def start_script(
    namespace: dict[str, Any],
    argv: list[str],
    script: IO[bytes],
    variables: dict[str, str],
    process_variable: str | None,
) -> None:
    streams: dict[str, Any] = {name: subprocess.PIPE for name in variables if variables[name]}
    process = subprocess.Popen(argv, stdin=script, **streams)
    namespace.update({variables[name]: getattr(process, name) for name in streams})
    if process_variable:
        namespace[process_variable] = process


def run(argv: list[str], stdin: IO[bytes] | None, texts: dict[str, str]) -> int:
    """A stream that `texts` names is put there. The others go where print() would send them."""
    with ExitStack() as stack:
        files: dict[str, Any] = {}
        for name in "stdout", "stderr":
            getattr(sys, name).flush()
            if name in texts or getattr(sys, name) is not getattr(sys, f"__{name}__"):
                files[name] = stack.enter_context(memory_file(""))
        code = subprocess.call(argv, stdin=stdin, **files)
        for name, file in files.items():
            file.seek(0)
            text = file.read().decode(errors="replace")
            if name in texts:
                texts[name] = text
            else:
                getattr(sys, name).write(text)
    return code


def memory_file(text: str) -> IO[bytes]:
    """Unlike a pipe, it needs no reader, so a process in the background keeps nobody waiting."""
    file = open(os.memfd_create("command"), "w+b")  # noqa: SIM115
    file.write(text.encode(errors="replace"))
    file.seek(0)
    return file
