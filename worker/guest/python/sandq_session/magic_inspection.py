"""Inspects a turn as IPython would run it, with what is inside its magics and its `!` lines.

Shell text becomes facts of the kind "shell", which the worker matches against its rules for Bash.
A call of the shell that cannot be followed is reported as a use of `get_ipython.METHOD`.
"""

from __future__ import annotations

import ast
import os
import re
from typing import Any

from sandq_launcher import names
from sandq_launcher.inspection import MAX_FILE_BYTES, PARSE_FLAGS, Inspection
from sandq_launcher.interpreter import WORK_FOLDER
from sandq_launcher.names import Meanings, Scope
from sandq_launcher.statements import Walker

from . import notebook

SHELL = "get_ipython"
SHELL_GETTERS = (".get_ipython", "InteractiveShell.instance")

# Magics, by what their line or their cell holds.
PYTHON_MAGICS = ("time", "timeit", "prun", "debug", "config")
PYTHON_CELLS = ("time", "timeit", "prun", "debug", "capture", "code_wrap")
SHELL_MAGICS = ("sx", "system", "!")
COMMAND_MAGICS = (
    *("pip", "uv", "cat", "cp", "mv", "rm", "mkdir", "rmdir"),
    *("ls", "ll", "lf", "lk", "ldir", "lx"),
)
SCRIPT_CELLS = ("script", "sh", "bash", "perl", "ruby", "python", "python2", "python3", "pypy")
PATH_MAGICS = ("cd", "pushd", "writefile", "file", "load", "loadpy", "pycat", "save", "run")
IMPORT_MAGICS = ("load_ext", "reload_ext", "aimport")
OPAQUE_MAGICS = ("alias_magic", "macro", "edit", "ed", "rerun", "rehashx")
BUILT_IN_EXTENSIONS = ("autoreload", "storemagic")

# Of %timeit, %prun, %debug and %run: those that take a value, and then the others.
OPTIONS = {
    "timeit": r"-[tcqo]*[nrp]\s*\S+|-[tcqo]+",
    "prun": r"-[rq]*[DlsT]\s*\S+|-[rq]+",
    "debug": r"(-b|--breakpoint)[\s=]*\S+",
    "run": r"-[nidtpreG]*[NbDlsT]\s*\S+|-[nidtpreG]+",
}
# Where a shell takes the next word for a command.
COMMAND_START = r"(^|[;&|(`\n])\s*$"


def is_in_sandbox(folder: str) -> bool:
    """False for whatever is more than a plain path, such as an option or the home folder."""
    is_plain = re.fullmatch(r"[\w./][\w./-]*", folder.strip())
    return bool(is_plain) and (os.path.realpath(folder.strip()) + "/").startswith(WORK_FOLDER + "/")


class TurnWalker(Walker):
    has_moved = False  # A magic of this turn may have left /sandbox.

    def on_Name(self, node: ast.Name) -> Meanings:
        is_getter = node.id == SHELL and isinstance(node.ctx, ast.Load)
        return names.join(super().on_Name(node), ("IPython.get_ipython",) if is_getter else ())

    def call(self, node: ast.Call, callees: Meanings) -> Meanings:
        if any(callee.endswith(SHELL_GETTERS) for callee in callees):
            return (SHELL,)
        texts = [text for text in map(constant_text, node.args) if text is not None]
        if len(callees) == 1 and texts and len(texts) == len(node.args) and not node.keywords:
            owner, _, method = callees[0].partition(".")
            if owner == SHELL and self.follow(method, texts, node.lineno):
                return ()
        return super().call(node, callees)

    def note_strings(self, node: ast.Call, callee: str, arguments: list[Meanings]) -> None:
        """A command that is put together is reported as such, and its known parts are read too."""
        super().note_strings(node, callee, arguments)
        if callee in (f"{SHELL}.system", f"{SHELL}.getoutput") and arguments:
            for text in names.texts(arguments[0]):
                self.add_shell_text(text, node.lineno)

    def follow(self, method: str, texts: list[str], line: int) -> bool:
        """Inspect what a method of the shell would run. False if that is not known."""
        if method in ("system", "system_piped", "system_raw", "getoutput"):
            self.add_shell_text(self.expand(texts[0], line), line)
        elif method in ("run_cell", "ex", "ev"):
            self.walk_python(texts[0], line)
        elif method == "magic":
            name, _, rest = texts[0].lstrip("%").partition(" ")
            return self.follow_magic(name, rest, None, line)
        elif method == "run_line_magic" and len(texts) == 2:
            return self.follow_magic(texts[0], texts[1], None, line)
        elif method == "run_cell_magic" and len(texts) == 3:
            return self.follow_magic(texts[0], texts[1], texts[2], line)
        else:
            return False
        return True

    def follow_magic(self, name: str, rest: str, cell: str | None, line: int) -> bool:
        if name in PYTHON_MAGICS:
            self.walk_python(without_options(name, rest), line)
        if name not in PYTHON_MAGICS or name == "config":
            rest = self.expand(rest, line, is_command=name in SHELL_MAGICS)
        if cell is not None:
            self.follow_cell(name, rest, cell, line)
        if name in SHELL_MAGICS:
            self.add_shell_text(rest, line)
        elif name in COMMAND_MAGICS:
            self.add_shell_text(f"{name} {rest}", line)
        elif name in ("sc", "alias"):
            self.add_shell_text(rest.partition("=" if name == "sc" else " ")[2], line)
        elif name in IMPORT_MAGICS:
            self.note_modules(rest, line)
        if name in PATH_MAGICS:
            self.note_paths(rest, line)
        if name in ("cd", "pushd", "popd"):
            self.has_moved = self.has_moved or not is_in_sandbox(rest)
        return self.follow_run(rest, line) if name == "run" else name not in OPAQUE_MAGICS

    def follow_cell(self, name: str, rest: str, cell: str, line: int) -> None:
        if name in PYTHON_CELLS:
            self.walk_python(cell, line + 1)
        elif name in SHELL_MAGICS:
            self.add_shell_text(self.expand(cell, line + 1), line + 1)
        elif name in SCRIPT_CELLS:
            command = rest if name == "script" else f"{name} {rest}"
            command = re.sub(r"--(out|err|proc)[\s=]+\S+|--bg|--no-raise-error", "", command)
            self.add_shell_text(command, line)
            if re.match(r"\s*(\S*/)?(python|pypy)", command):
                outer, self.scope = self.scope, Scope()
                self.walk_python(cell, line + 1)
                self.scope = outer
            else:
                self.add_shell_text(cell, line + 1)

    def follow_run(self, rest: str, line: int) -> bool:
        """The Python files in /sandbox are inspected anyway. Any other is read here."""
        word, *others = without_options("run", rest).split() or [""]
        if word.startswith("-m"):
            self.note_modules(word[2:] or "".join(others[:1]), line)
            return True
        path = os.path.expanduser(word.strip("\"'"))
        if self.has_moved and not os.path.isabs(path):
            return False
        path = os.path.realpath(
            path if os.path.isfile(path) or path.endswith(".py") else path + ".py"
        )
        if path.startswith(WORK_FOLDER + "/") and path.endswith(".py"):
            return True
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            return False
        with open(path, encoding="utf-8", errors="replace") as file:
            self.walk_python(file.read(), line, is_elsewhere=True)
        return not path.endswith(".ipynb")

    def note_modules(self, text: str, line: int) -> None:
        for module in text.replace(",", " ").split():
            if module not in BUILT_IN_EXTENSIONS and re.fullmatch(r"\w+(\.\w+)*", module):
                self.note_import(module, line)

    def note_paths(self, text: str, line: int) -> None:
        for word in text.split() if self.reports_calls else ():
            path = os.path.normpath(word.strip("\"'"))
            if (path + "/").startswith(("/", "../")):
                self.facts.add("path", path, line)

    def add_shell_text(self, text: str, line: int) -> None:
        if self.reports_calls and text.strip():
            # Bash drops NULs.
            self.facts.add("shell", text.replace("\0", ""), line, max_length=MAX_FILE_BYTES)

    def walk_python(self, source: str, line: int, *, is_elsewhere: bool = False) -> None:
        try:
            tree = parse(source)
        except (SyntaxError, ValueError):
            self.facts.add("unreadable", "syntax", line)
            return
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                node.lineno = line if is_elsewhere else line + node.lineno - 1
        self.visit_all(tree.body)

    def expand(self, text: str, line: int, *, is_command: bool = True) -> str:
        """IPython evaluates {expression} and $name. Put in those whose values are known."""
        if notebook.get_ipython() is None:
            return text
        from IPython.utils.text import DollarFormatter

        parts: list[str] = []
        try:
            for literal, field, spec, _ in DollarFormatter().parse(text):
                parts.append(literal)
                if field is not None:
                    starts = is_command and re.search(COMMAND_START, "".join(parts[-3:]))
                    code = f"{field}:{spec}" if spec else field
                    parts.append(self.value_of(code, line, is_command=bool(starts)))
        except (SyntaxError, ValueError):
            return text  # IPython then leaves it as it is, though it has evaluated what came first.
        return "".join(parts)

    def value_of(self, code: str, line: int, *, is_command: bool) -> str:
        tree: Any = compile(code.strip(), "<inspection>", "eval", ast.PyCF_ONLY_AST)
        for node in ast.walk(tree):
            node.lineno = line  # type: ignore[attr-defined]
        meanings = self.visit(tree.body)
        if code.strip() == "sys.executable":
            return "python"
        texts = names.texts(meanings)
        is_known = len(meanings) == len(texts) == 1 and len(texts[0]) < names.MAX_LENGTH
        if is_command and not (is_known and names.UNKNOWN not in texts[0].partition(" ")[0]):
            self.report_uses((f"{SHELL}.system",), line)
        return texts[0] if is_known else "_"


class TurnInspection(Inspection):
    walker_type = TurnWalker

    def parse(self, source: str | bytes) -> Any:
        """The turn is text, and its files are bytes."""
        return parse(source) if isinstance(source, str) else super().parse(source)


def parse(source: str) -> Any:
    return notebook.parse(source, "<inspection>", PARSE_FLAGS)[1]


def constant_text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def without_options(magic: str, line: str) -> str:
    if magic not in OPTIONS:
        return line.strip()
    return re.sub(rf"^\s*(({OPTIONS[magic]}|--)(\s+|$))*", "", line)
