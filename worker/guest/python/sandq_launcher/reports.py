"""The job's input, and what it leaves for init: its `result` and an uncaught exception."""

from __future__ import annotations

import builtins
import sys
from os import O_CREAT, O_EXCL, O_WRONLY, close, ftruncate, getpid, unlink
from os import open as open_fd

from . import jsontext
from .interpreter import PROGRAM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

# The program may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))

FOLDER = "/run/sandq/"
# So many characters fit in a report, however they are escaped.
SAFE_LENGTH = 2 << 20
# The length of a sparse file that stands for a report too large to return.
OVERSIZE = 1 << 30

main_pid = 0


def begin(main: dict[str, object], *, has_input: bool) -> None:
    """Define INPUT_DATA for every module; a job without input keeps its globals clean."""
    global main_pid  # noqa: PLW0603
    main_pid = getpid()
    value = None
    if has_input:
        with open(FOLDER + "input.json", encoding="utf-8") as file:
            value = main["INPUT_DATA"] = jsontext.parse(file.read())
    vars(builtins)["INPUT_DATA"] = value


def in_main_process() -> bool:
    return getpid() == main_pid


def write_all(main: dict[str, object], error: BaseException | None) -> None:
    if error is None and "result" not in main:
        return
    # Turning a value into text runs the program's code, which may print or warn.
    streams = sys.stdout, sys.stderr
    sys.stdout = sys.stderr = None
    if error is not None:
        write("exception.json", describe(error))
    if "result" in main:
        write("result.json", main["result"])
    sys.stdout, sys.stderr = streams


def write(name: str, value: object) -> None:
    """Write a report, unless the program has written its own. Never fails."""
    try:
        fd = open_fd(FOLDER + name, O_WRONLY | O_CREAT | O_EXCL, 0o644)
    except OSError:
        return
    try:
        try:
            jsontext.dump(value, fd)
        except (jsontext.TooLargeError, OSError):
            ftruncate(fd, OVERSIZE)
    except BaseException:
        unlink(FOLDER + name)
    close(fd)


def describe(error: BaseException) -> dict[str, object]:
    message, line = jsontext.text_of(error), innermost_line(error.__traceback__)
    if isinstance(error, SyntaxError) and line is None:
        message, line = jsontext.text_of(error.msg), error.lineno
    return {"type": type(error).__name__, "message": fit(message), "line": line}


def fit(message: str) -> str:
    """The worker cuts a message to output_bytes, after masking. This only keeps it sendable."""
    max_bytes = jsontext.MAX_BYTES - 4096
    if len(message) <= SAFE_LENGTH:
        return message
    if len(message) < max_bytes and jsontext.size_of(message) < max_bytes:
        return message
    return message[:SAFE_LENGTH] + "..."


def innermost_line(traceback: TracebackType | None) -> int | None:
    """The last line that ran in the main file, through which every traceback passes."""
    line = None
    while traceback is not None:
        if traceback.tb_frame.f_code.co_filename == PROGRAM:
            line = traceback.tb_lineno
        traceback = traceback.tb_next
    return line
