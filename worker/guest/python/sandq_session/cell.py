"""One turn's code: compiling it, running it, and telling where it failed."""

from __future__ import annotations

import ast
import os
import sys
import traceback
from collections.abc import Coroutine
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from sandq_launcher import jsontext, reports
from sandq_launcher.import_hooks import LENT_FOLDER

from . import history, notebook
from .history import NAME_PREFIX

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Names that the compiled code sets for the kernel, which removes them afterwards.
VALUE = "__sandq_value__"
RESULT_IS_SET = "__sandq_result_is_set__"
KERNEL_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
KERNEL_PID = os.getpid()
MAX_TRACEBACK_LENGTH = 256 * 1024


def run_turn(source: str, name: str, namespace: dict[str, Any]) -> None:
    # Nor does Jupyter count an empty one, such as that with which a session opens.
    if source:
        history.add_input(source)
    with notebook.shell.turn_events(source) if notebook.shell else nullcontext():
        run(source, name, namespace)


def run(source: str, name: str, namespace: dict[str, Any]) -> None:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    python, tree = notebook.parse(source, name, flags | ast.PyCF_ONLY_AST)
    has_value = bool(tree.body) and not ends_in_semicolon(python, tree.body[-1])
    if notebook.shell:
        tree = notebook.shell.adapt_tree(tree)
    if has_value and tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = assignment(VALUE, last.value)
    if "result" in source:
        mark_result(tree)
    coroutine = eval(compile(tree, name, "exec", flags, dont_inherit=True), namespace)
    if coroutine is not None:
        run_coroutine(coroutine)


def ends_in_semicolon(source: str, last: ast.stmt) -> bool:
    """As in a notebook, that hides the value, even before a comment."""
    if ";" not in source:
        return False
    line = source.encode().splitlines()[(last.end_lineno or 1) - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


def assignment(name: str, value: ast.expr) -> ast.stmt:
    target = ast.copy_location(ast.Name(name, ast.Store()), value)
    return ast.copy_location(ast.Assign([target], value), value)


def mark_result(node: ast.AST) -> None:
    """Follow each assignment to `result` by a mark: the new value may be the old object."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for index, child in reversed(list(enumerate(block))):
            if isinstance(child, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
                if child.value is not None and any(map(stores_result, ast.walk(child))):
                    mark = ast.copy_location(ast.Constant(True), child)
                    block.insert(index + 1, assignment(RESULT_IS_SET, mark))
            elif not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                mark_result(child)


def stores_result(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "result" and isinstance(node.ctx, ast.Store)


@cache
def event_loop() -> AbstractEventLoop:
    """One for the session, so that tasks and connections outlive their turn."""
    import asyncio

    return asyncio.new_event_loop()


def run_coroutine(coroutine: Coroutine[Any, Any, object]) -> object:
    import asyncio

    loop = event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        # Interrupted while it waited. Left alone, it would carry on during a later turn.
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=0.1))


def report_failure(error: BaseException, name: str) -> None:
    summary = traceback.TracebackException.from_exception(error)
    lines = [frame.lineno for frame in summary.stack if frame.filename == name]
    description = reports.describe(error)
    if isinstance(error, SyntaxError) and error.filename == name:
        # Also if it is in the code inside a magic, which is compiled as the turn runs.
        description.update(message=jsontext.text_of(error.msg), line=error.lineno)
    elif lines:
        description["line"] = lines[-1]

    while summary.stack and not summary.stack[0].filename.startswith(NAME_PREFIX):
        del summary.stack[0]
    text = format_traceback(summary)
    if is_traceback_reported(error):
        is_long = len(text) > MAX_TRACEBACK_LENGTH
        description["traceback"] = text[:MAX_TRACEBACK_LENGTH] + "..." * is_long
    reports.write("exception.json", description)
    if "traceback" not in description:
        sys.stderr.write(text)


def is_traceback_reported(error: BaseException) -> bool:
    """The result has no exception for an interrupted turn, or for a fork's failure."""
    is_turns = os.getpid() == KERNEL_PID and not isinstance(error, KeyboardInterrupt)
    return is_turns and os.environ.get("SANDQ_TRACEBACK_PRINTS") == "0"


def format_traceback(summary: traceback.TracebackException) -> str:
    link: traceback.TracebackException | None = summary
    while link is not None:
        link.stack[:] = [each for each in link.stack if not is_kernels(each.filename)]
        link = link.__cause__ or link.__context__
    return "".join(summary.format())


def is_kernels(file: str) -> bool:
    return file.startswith((KERNEL_FOLDER, LENT_FOLDER)) or "/IPython/core/" in file
