"""What the interpreter does about a SystemExit, for code that has caught one in its place."""

import builtins
import sys

# The program may have replaced builtins by the time that this module's functions run.
globals()["__builtins__"] = dict(vars(builtins))


def exit_code(request: SystemExit) -> int:
    if request.code is None:
        return 0
    return request.code & 0xFF if isinstance(request.code, int) else 1


def print_message(request: SystemExit) -> None:
    """Print a code that is no number. This may run the program's code, and so may raise."""
    if request.code is not None and not isinstance(request.code, int):
        print(request.code, file=sys.stderr)
