"""Runs a program inside WebAssembly as `python3` would, and leaves its exit code in `status`."""

import atexit
import builtins
import os
import sys
from types import ModuleType
from typing import Any

LAUNCHER_FOLDER = "/.sandq/python"


def launcher_module(name: str) -> Any:
    """These have no bytecode here, so a large one is imported only for a job that needs it."""
    sys.path.insert(0, LAUNCHER_FOLDER)
    module = __import__(f"sandq_launcher.{name}", fromlist=[name])
    sys.path.remove(LAUNCHER_FOLDER)
    return module


def prepare() -> dict[str, Any]:
    os.chdir("/sandbox")
    sys.path[:] = ["/sandbox", "/python"]
    sys.path_importer_cache.clear()
    sys.dont_write_bytecode = True
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        errors = "backslashreplace" if fd == 2 else "surrogateescape"
        stream = open(fd, "w" if fd else "r", 1, "utf-8", errors, "\n", closefd=False)  # noqa: SIM115
        vars(sys)[name] = vars(sys)[f"__{name}__"] = stream
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=sys.argv[0], __builtins__=builtins)
    vars(builtins)["INPUT_DATA"] = None
    with open("/run/sandq/input.json", "rb") as file:
        if file.read(5) != b"null":
            launcher_module("reports").begin(vars(main), has_input=True)
    return vars(main)


def run() -> int:
    main, error, code = prepare(), None, 0
    # Now, since the program may leave imports broken.
    system_exit = launcher_module("system_exit")
    try:
        with open(sys.argv[0], "rb") as file:
            program = compile(file.read(), sys.argv[0], "exec")
        exec(program, main)
    except SystemExit as request:
        system_exit.print_message(request)
        code = system_exit.exit_code(request)
    except BaseException as raised:
        assert raised.__traceback__ is not None
        error, code = raised.with_traceback(raised.__traceback__.tb_next), 1
        sys.excepthook(type(error), error, error.__traceback__)
    atexit._run_exitfuncs()
    if error is not None or "result" in main:
        launcher_module("reports").write_all(main, error)
    # This interpreter is never torn down. Dropping the globals flushes files that were left open.
    while main:
        main.popitem()
    for stream in sys.stdout, sys.stderr:
        if stream is not None and not stream.closed:
            stream.flush()
    return code


status = run()
