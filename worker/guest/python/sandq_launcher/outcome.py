"""How the program ended, as far as an atexit handler can tell."""

from __future__ import annotations

import builtins
import gc
import sys

from .interpreter import PROGRAM

# The program may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))

RETURN_OPCODE = compile("", "", "exec").co_code[-2]
C_INT_LIMIT = 1 << 31

# The code of the SystemExit that ended the program.
requested_codes: list[object] = []


def watch_system_exit() -> None:
    """Note SystemExit.code when the interpreter reads it: no API tells a handler the code.

    Should this stop working, exit_code() gives None and the job merely exits more slowly.
    """
    member = vars(SystemExit)["code"]

    def read(error: SystemExit) -> object:
        code = member.__get__(error)
        if sys._getframe().f_back is None:
            requested_codes.append(code)
        return code

    gc.get_referents(vars(SystemExit))[0]["code"] = property(read, member.__set__)


def uncaught_exception(main: dict[str, object]) -> BaseException | None:
    """The exception that ended the program. Test runners and consoles set last_value too."""
    error = vars(sys).get("last_value")
    if not isinstance(error, BaseException):
        return None
    if error.__traceback__ is None:
        never_ran = getattr(error, "filename", None) in (None, PROGRAM)
        return error if never_ran else None
    frame = error.__traceback__.tb_frame
    if frame.f_back is not None or frame.f_globals is not main:
        return None
    return None if frame.f_code.co_code[frame.f_lasti] == RETURN_OPCODE else error


def exit_code(main: dict[str, object], error: BaseException | None) -> int | None:
    """The code that the interpreter is about to exit with, or None if in any doubt."""
    if requested_codes:
        code = requested_codes[0] if requested_codes[0] is not None else 0
        return code if isinstance(code, int) and abs(code) < C_INT_LIMIT else None
    # The interpreter removes __file__ once the program has returned or raised.
    if "__file__" in main or "__loader__" not in main:
        return None
    if error is None:
        return None if "last_value" in vars(sys) else 0
    return 1 if isinstance(error, Exception) else None
