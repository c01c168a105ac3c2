"""IPython's shell, fitted to a session: no terminal, no files and no colours.

The kernel runs the turns, so that they behave alike before and after this is loaded. The shell has
the magics, the formatters and the events.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.displaypub import DisplayPublisher
from IPython.core.error import UsageError
from IPython.core.formatters import DisplayFormatter
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.display import display
from IPython.utils.text import LSString, SList
from sandq_launcher import reports
from traitlets import Any as AnyTrait
from traitlets import validate
from traitlets.config import Config, Configurable

from . import cell, commands, data_forms, history, notebook, packages, shell_settings

if TYPE_CHECKING:
    from .displays import Displays

# IPython's names for the code inside %time and %timeit.
TIME_NAMES = ("<timed exec>", "<timed eval>")
TIMED_NAMES = (*TIME_NAMES, "<magic-timeit>")
# In place of code that awaits, which %time would only turn into a coroutine.
RUN_AWAITING = compile("get_ipython().compile.run_awaiting()", __file__, "eval")
# These print an exception of the code that they run, and go on as if all were well.
SWALLOWING_MODULES = ("IPython.core.magics.", "IPython.core.interactiveshell")


def start(main: ModuleType, displays: Displays) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.HistoryManager.hist_file = ":memory:"
    namespace = vars(main)
    before = dict(namespace)
    InteractiveShell.clear_instance()
    try:
        shell: Shell = Shell.instance(
            user_module=main,
            # It insists on a folder. This one is emptied before each turn.
            ipython_dir=reports.FOLDER,
            config=config,
            colors="nocolor",
            cache_size=0,
            compiler_class=Compiler,
            display_pub_class=Publisher,
        )
    finally:
        # It takes the namespace for new, and sets such names as `_`.
        for name in namespace.keys() - before.keys() - {"_dh"}:
            del namespace[name]
        namespace.update(before)
    shell.connect(displays)
    return shell


class Translator(TransformerManager):
    """Keeps each line's number."""

    def transform_cell(self, text: str) -> str:
        lines = text.split("\n")
        first = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
        python: str = super().transform_cell("\n".join(lines[first:]))
        return "\n" * first + python

    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        has_changed, new = super().do_one_token_transform(lines)
        if len(new) < len(lines):
            after = next(n for n, line in enumerate(new) if line != lines[n]) + 1
            new[after:after] = ["\n"] * (len(lines) - len(new))
        return has_changed, new


class Compiler(CachingCompiler):
    """Makes the code inside a magic part of its turn, for tracebacks and for `result`."""

    # Set as that code is translated: its turn, if it was found there.
    turn: str | None = None
    awaiting: Any = None

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        return super().ast_parse(source, self.turn or filename, symbol)

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> Any:
        if filename == "<timed exec>" and isinstance(source, ast.Module):
            cell.mark_result(source)
        name = self.turn if self.turn and filename in TIMED_NAMES else filename
        if filename not in TIME_NAMES:
            return super().__call__(source, name, symbol, **options)
        flags = self.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(source, name, symbol, flags, dont_inherit=True)
        if not code.co_flags & inspect.CO_COROUTINE:
            return code
        self.awaiting = code
        return RUN_AWAITING

    def run_awaiting(self) -> object:
        caller = sys._getframe(1)
        return cell.run_coroutine(eval(self.awaiting, caller.f_globals, caller.f_locals))


class InlineBackend(Configurable):
    """%config finds it by this name."""

    figure_format = AnyTrait().tag(config=True)
    figure_formats = AnyTrait().tag(config=True)

    @validate("figure_format", "figure_formats")  # type: ignore[untyped-decorator]
    def choose_formats(self, proposal: Any) -> object:
        notebook.displays.plots.choose_formats(proposal["value"] or ())
        return proposal["value"]

    def _load_config(self, config: Any, **options: Any) -> None:
        """Its other settings are for windows and widgets, and would each get a warning."""
        known = {name: each for name, each in config.InlineBackend.items() if self.has_trait(name)}
        super()._load_config(Config({"InlineBackend": known}), **options)


class Publisher(DisplayPublisher):
    displays: Displays

    def publish(self, data: dict[str, Any], *_: object, **options: Any) -> None:
        self._validate_data(data)
        display_id = (options.get("transient") or {}).get("display_id")
        self.displays.publish(data, display_id, is_update=bool(options.get("update")))

    def clear_output(self, wait: bool = False) -> None:
        self.displays.clear()


class Formatter(DisplayFormatter):
    def format(self, obj: object, *args: Any, **options: Any) -> Any:
        bundle, metadata = super().format(obj, *args, **options)
        return {**data_forms.forms_of(obj), **bundle}, metadata


class Shell(InteractiveShell):
    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def connect(self, displays: Displays) -> None:
        self.display_pub.displays = displays
        formatters = self.display_formatter.formatters
        plots = displays.plots
        for mime, draw in ("image/png", plots.png_of), ("image/svg+xml", plots.svg_of):
            formatters[mime].for_type_by_name("matplotlib.figure", "Figure", draw)
        self.configurables.append(InlineBackend())
        self.input_transformer_manager = Translator()
        self.db: dict[str, object] = {}
        self.set_hook("show_in_pager", print_page)
        self.builtin_trap.auto_builtins = {"get_ipython": self.get_ipython}
        for name, command in self.alias_manager.aliases:
            self.alias_manager.define_alias(name, command.replace(" --color", ""))
        commands.register_magics(self)
        self.register_magic_function(print_history, magic_name="history")
        self.register_magics = self.register_watched_magics
        shell_settings.watch(self)

    def do_without(self) -> None:
        """Stands for the parts that only a terminal needs."""

    init_completer = init_prompts = init_virtualenv = do_without

    def init_user_ns(self) -> None:
        """The kernel keeps the history. %reset calls this too."""
        self.user_ns["_dh"] = self.history_manager.dir_hist
        self.last_execution_result = ExecutionResult(None)
        self.hide_own_names()

    def hide_own_names(self) -> None:
        """From %who."""
        own = notebook.OWN_NAMES & self.user_ns.keys()
        self.user_ns_hidden.update({name: self.user_ns[name] for name in own})

    def reset(self, *args: Any, **options: Any) -> None:
        kept = {name: self.user_ns.get(name) for name in ("get_ipython", "__spec__", "__doc__")}
        super().reset(*args, **options)
        self.user_ns.update(kept)
        self.init_user_ns()
        history.clear_outputs()

    def register_watched_magics(self, *magics: object) -> None:
        """Extensions call this."""
        self.magics_manager.register(*magics)
        shell_settings.watch(self)

    def set_next_input(self, text: str, replace: bool = False) -> None:
        """There is no next cell for %load to fill."""
        print(text)

    @contextmanager
    def turn_events(self, source: str) -> Iterator[None]:
        """For extensions, such as autoreload."""
        result = ExecutionResult(ExecutionInfo(source, False, False, True, None))
        self.execution_count = len(history.inputs) - 1
        self.hide_own_names()
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", result.info)
        try:
            yield
        except BaseException as error:
            result.error_in_exec = error
            raise
        finally:
            self.events.trigger("post_execute")
            self.events.trigger("post_run_cell", result)

    def adapt_tree(self, tree: Any) -> Any:
        tree = self.transform_ast(tree)
        for node in tree.body[:-1] if self.ast_node_interactivity == "all" else ():
            if isinstance(node, ast.Expr):
                call: Any = ast.parse("get_ipython().display_value()", mode="eval").body
                for part in ast.walk(call):
                    ast.copy_location(part, node)
                call.args, node.value = [node.value], call
        return tree

    def display_value(self, value: object) -> None:
        if value is not None:
            display(value)

    def translate(self, source: str) -> str:
        lines = self.input_transformer_manager.transform_cell(source).splitlines(keepends=True)
        for transform in self.input_transformers_post:
            lines = transform(lines)
        return "".join(lines)

    def in_its_place(self, source: str) -> str:
        """Code from inside a magic, moved down to the line that it has in the turn."""
        frame: Any = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith(history.NAME_PREFIX):
            frame = frame.f_back
        name, skipped = (frame.f_code.co_filename, frame.f_lineno - 1) if frame else ("", 0)
        rest = "".join(linecache.getlines(name)[skipped:])
        start = rest.find(source)
        self.compile.turn = name if start >= 0 else None
        return "\n" * (skipped + rest.count("\n", 0, start) if start >= 0 else 0) + source

    def transform_cell(self, raw_cell: str) -> str:
        return self.translate(self.in_its_place(raw_cell))

    def run_cell(self, raw_cell: str, *_: object, **options: object) -> ExecutionResult:
        """For %%capture and %run. An exception is the turn's, so it is not caught."""
        result = ExecutionResult(None)
        cell.run(self.in_its_place(raw_cell), self.compile.turn or "<cell>", self.user_ns)
        result.result = self.user_ns.pop(cell.VALUE, None)
        if not options.get("silent"):
            self.display_value(result.result)
        return result

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exc_info()[1]
        is_swallowed = sys._getframe(1).f_globals.get("__name__", "").startswith(SWALLOWING_MODULES)
        if error is None:
            print("No traceback available to show.", file=sys.stderr)
        elif is_swallowed or isinstance(error, KeyboardInterrupt):
            raise error
        else:
            sys.stderr.write(
                cell.format_traceback(traceback.TracebackException.from_exception(error))
            )

    def system(self, cmd: str) -> None:
        self.user_ns["_exit_code"] = commands.run_line(self.var_expand(cmd, depth=1))
        packages.refresh_after_command()

    system_piped = system_raw = system

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        self.user_ns["_exit_code"], text = commands.read_line(self.var_expand(cmd, depth=depth + 1))
        return SList(text.splitlines()) if split else LSString(text)

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no window, and so no event loop."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """Figures come back whatever the backend."""
        return None, "inline"

    def refuse(self, message: str) -> None:
        raise UsageError(message)


def print_history(_: str) -> None:
    """Print the code of the session's Python turns."""
    print(*filter(None, history.inputs), sep="\n")


def print_page(_: Shell, data: dict[str, str] | str, *__: object, **___: object) -> None:
    print(data["text/plain"] if isinstance(data, dict) else data)
