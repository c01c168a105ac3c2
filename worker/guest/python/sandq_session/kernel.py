"""Serves init's requests, and sets up each turn's input, streams and reports."""

from __future__ import annotations

import builtins
import fcntl
import os
import sys
from contextlib import nullcontext
from os import environ
from typing import Any

from sandq_launcher import jsontext, libc, providers, reports, system_exit
from sandq_launcher.import_hooks import WithoutOwnModules
from sandq_launcher.inspection import Inspector
from sandq_launcher.streams import keep_finished_lines

from . import cell, data_forms, history, interrupts, notebook, packages
from .interrupts import attempt
from .magic_inspection import TurnInspection

# A turn may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))

CONTROL_FD = 3
# Out of the way of code that uses low descriptors by number.
HIDDEN_FD = 250
MAX_VALUE_BYTES = 64 * 1024
INTERRUPTED = 130
# In place of a turn's number.
SAVE = "0"
MISSING = object()


def serve() -> None:
    control = fcntl.fcntl(CONTROL_FD, fcntl.F_DUPFD_CLOEXEC, HIDDEN_FD)
    os.close(CONTROL_FD)
    # A fork keeps the number, so that its own forks find something there to replace.
    os.register_at_fork(after_in_child=lambda: os.dup2(2, control, inheritable=False))
    kernel = Kernel()
    interrupts.listen()
    os.write(control, b"R")
    for line in open(control, encoding="ascii"):  # noqa: SIM115
        number, *options = line.split()
        if number == SAVE:
            attempt(kernel.save, *options[1:])
            continue
        if "inspect" in options:
            code = exit_code(attempt(kernel.inspect, options))
        else:
            if "dependencies" in options:
                attempt(packages.refresh)
            if "load" in options:
                code = exit_code(attempt(kernel.load, options))
            elif "env" in options:
                code = run_with_variables(kernel)
            else:
                code = import_ahead() if "preload" in options else kernel.run_turn()
        interrupts.listen()
        os.write(control, f"{number} {code}\n".encode())
    # Without waiting for the session's threads.
    os._exit(0)


class Kernel:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.inspector = Inspector(TurnInspection)
        self.inspected: str | None = None
        notebook.begin()
        history.begin()
        # notebook.OWN_NAMES tells which of its names are not the session's variables.
        self.namespace: dict[str, Any] = vars(notebook.main)
        sys.argv = [""]
        sys.path[0] = ""
        libc.use_usual_thread_stacks()
        begin_printing = keep_finished_lines()
        begin_printing()

    def inspect(self, options: list[str]) -> None:
        self.inspected = read("turn.code")
        if "calls" in options and "changed" not in options and "no_files" not in options:
            providers.remove_cached_bytecode()
        write("facts.json", self.inspector.inspect_text(self.inspected, options, file=""))

    def save(self, path: str, spare_bytes: str) -> None:
        from sandq_state import fork

        fork.save(self, path, None if spare_bytes == "names" else int(spare_bytes))

    def load(self, options: list[str]) -> None:
        with WithoutOwnModules():
            from sandq_state import loading

        with loading.refusing_own_modules() if "no-own-modules" in options else nullcontext():
            write("facts.json", loading.load(self, is_careful="careful" in options))
        flush_streams()

    def run_turn(self) -> int:
        name, namespace = history.next_name(), self.namespace
        old_result = namespace.get("result", MISSING)
        error = attempt(self.execute, name)
        value = namespace.pop(cell.VALUE, None)
        if error is None and value is not None:
            error = attempt(self.report_value, value)
        if error is not None:
            attempt(explain, error, name)
        if os.getpid() != self.pid:
            # A fork has reached the end of the code, and must not become a second kernel.
            flush_streams()
            os._exit(exit_code(error))

        result = namespace.get("result", MISSING)
        is_set = namespace.pop(cell.RESULT_IS_SET, False) or result is not old_result
        if is_set and result is not MISSING:
            attempt(reports.write, "result.json", result)
        attempt(notebook.displays.plots.end_turn)
        attempt(notebook.displays.write)
        flush_streams()
        return exit_code(error)

    def execute(self, name: str) -> None:
        notebook.displays.begin_turn()
        open_streams()
        data = jsontext.parse(read("input.json") or "null")
        self.namespace["INPUT_DATA"] = vars(builtins)["INPUT_DATA"] = data
        source = read("turn.code")
        # Otherwise the turn that was inspected last was rejected, and has defined nothing.
        if source == self.inspected:
            self.inspector.commit()
        cell.run_turn(source, name, self.namespace)

    def report_value(self, value: object) -> None:
        history.add_output(value)
        whole = repr(value)
        text = whole[: MAX_VALUE_BYTES + 1].encode(errors="replace")
        if len(text) > MAX_VALUE_BYTES:
            text = text[: MAX_VALUE_BYTES - 3].decode(errors="ignore").encode() + b"..."
        write("value.txt", text)
        notebook.add_value(value, whole if data_forms.has_room_for(whole) else text.decode())


def run_with_variables(kernel: Kernel) -> int:
    entries = [entry.partition("=") for entry in read("turn.env").split("\0")[:-1]]
    before = {name: environ.get(name) for name, _, _ in entries}
    environ.update({name: value for name, _, value in entries})
    code = kernel.run_turn()
    for name, old in before.items():
        if old is None:
            environ.pop(name, None)
        else:
            environ[name] = old
    return code


def import_ahead() -> int:
    """In a spare. What fails here fails again as the variables load, and is reported then."""
    for name in read("turn.code").split():
        attempt(__import__, name)
    flush_streams()
    return 0


def read(name: str) -> str:
    with open(reports.FOLDER + name, "rb", buffering=0) as file:
        return file.readall().decode().removeprefix("\ufeff")


def write(name: str, content: bytes) -> None:
    with open(reports.FOLDER + name, "wb", buffering=0) as file:
        file.write(content)


def open_streams() -> None:
    """Give the turn its own standard input, and reopen an output that an earlier one closed."""
    fd = os.open(reports.FOLDER + "stdin", os.O_RDONLY)
    if fd == 0:
        os.set_inheritable(0, True)
    else:
        os.dup2(fd, 0)
        os.close(fd)
    streams = vars(sys)
    streams["stdin"] = streams["__stdin__"] = open_stream(0, "r", "surrogateescape")
    for fd, name in (1, "stdout"), (2, "stderr"):
        if getattr(streams.get(name), "closed", False):
            streams[name] = streams[f"__{name}__"] = open_stream(fd, "w", "backslashreplace")


def open_stream(fd: int, mode: str, errors: str) -> object:
    return open(fd, mode, 1, encoding="utf-8", errors=errors, newline="\n", closefd=False)


def flush_streams() -> None:
    for name in "stdout", "stderr", "__stdout__", "__stderr__":
        attempt(lambda stream: getattr(sys, stream).flush(), name)
    libc.flush_streams()


def explain(error: BaseException, name: str) -> None:
    if isinstance(error, SystemExit):
        system_exit.print_message(error)
    else:
        cell.report_failure(error, name)


def exit_code(error: BaseException | None) -> int:
    if error is None:
        return 0
    if isinstance(error, SystemExit):
        return system_exit.exit_code(error)
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
