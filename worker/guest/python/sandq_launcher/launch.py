"""Prepare this interpreter for one job: as a child of the fork server, or cold."""

from __future__ import annotations

import atexit
import os
import sys

from . import (
    bytecode,
    dependencies,
    figures,
    heap,
    interpreter,
    learned,
    libc,
    outcome,
    reports,
    restricted,
    server,
    shutdown,
    spare,
    streams,
    warmup,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Carries the job's options into a cold interpreter.
COLD_OPTIONS = "SANDQ_COLD_OPTIONS"
STDIN_FILE = "/run/sandq/stdin"

# A cold interpreter's job has been inspected already, and need not pay for this import.
if COLD_OPTIONS not in os.environ:
    from . import inspection


def launch() -> None:
    """Set the interpreter up, from inside sitecustomize."""
    if COLD_OPTIONS not in os.environ:
        server.drop_privileges()
    main = vars(sys.modules["__main__"])
    # Registered before any other handler, so that it runs after them all.
    atexit.register(finish, main)
    libc.use_usual_thread_stacks()
    begin_printing = streams.keep_finished_lines()
    interpreter.leave_path()
    interpreter.forget_imports()
    interpreter.import_image_sitecustomize()
    sys.meta_path.insert(0, figures.hooks_for_job())

    cold_options = os.environ.pop(COLD_OPTIONS, None)
    if cold_options is None:
        interpreter.call_before_program(lambda: begin(main, await_job(main), begin_printing))
    else:
        begin(main, cold_options.split("\n"), begin_printing)


def begin(
    main: dict[str, object], options: list[str], begin_printing: Callable[[], object]
) -> None:
    """Return when the interpreter may run the program."""
    if "merged" in options:
        os.dup2(1, 2)
    # Each line is then written at once, however many there are.
    if "streamed" not in options and "merged" not in options:
        begin_printing()
    if "live" in options:
        streams.stop_buffering()
    if "stdin" in options:
        streams.replace_stdin(os.open(STDIN_FILE, os.O_RDONLY))
    reports.begin(main, has_input="input" in options)
    figures.collector.begin(wanted="figures" in options)
    allowed = restricted.allowed_modules(options)
    if "dependencies" in options:
        # A .pth file's code would run with no guards.
        dependencies.activate(with_path_files=allowed is None)
    if allowed is not None:
        restricted.run(allowed, main)
    if runner := spare.runner_of(options):
        interpreter.import_runner(runner).main()


def await_job(main: dict[str, object]) -> list[str]:
    """Be the fork server. Return a job's options, in the child that is to run it."""
    words = os.environ.pop("SANDQ_PRELOAD", "").split()
    plan = learned.Plan([word for word in words if "=" in word])
    warmup.warm_server([word for word in words if "=" not in word])
    inspection.Inspector().inspect_text(warmup.SAMPLE_PROGRAM, ["calls"])
    outcome.watch_system_exit()
    # What is loaded so far was there in the trial too, so the plan has no steps for it.
    has_numpy_generator = "numpy.random" in sys.modules
    shutdown.freeze()
    plan.load()
    shadowable = spare.shadowable_names().union(plan.sought)
    shutdown.freeze_with_finalisers()
    heap.keep(words, plan, shadowable)
    warmup.rehearse(main, shadowable)
    server.serve()

    if has_numpy_generator:
        warmup.reseed()
    plan.prepare_spare()
    spare.report_ready()
    warmup.prefault(main, shadowable)
    while "inspect" in (request := spare.receive()).options:
        spare.answer(inspection.inspect_program(request.argv[0], request.options, request.env))
    spare.close_control()
    spare.limit_stack(request)
    if spare.needs_cold_start(request, shadowable, sees_packages=plan.has_packages):
        env = {**os.environ, **request.env, COLD_OPTIONS: "\n".join(request.options)}
        interpreter.exec_python(request.argv, {**env, **bytecode.hand_over()})
    spare.apply(request)
    plan.begin_job()
    return request.options


def finish(main: dict[str, object]) -> None:
    if not reports.in_main_process():
        shutdown.exit_early(main, None)
        return
    error = outcome.uncaught_exception(main)
    reports.write_all(main, error)
    shutdown.exit_early(main, outcome.exit_code(main, error))
