"""Resolves a syntax tree's expressions, and reports the names and paths that they use."""

from __future__ import annotations

import _ast as ast
from os.path import normpath

from . import names, pip_calls
from .facts import Facts
from .names import TEXT, UNKNOWN, Meanings, Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

IMPORTERS = ("__import__", "importlib.__import__", "importlib.import_module")
# Ways out of any object, reported whatever they are taken from.
ESCAPES = ("__subclasses__", "__globals__", "__builtins__")
# Functions and methods whose string arguments are text, even if they look like a path.
TEXT_TAKERS = frozenset((
    *("print", "input", "len", "str", "repr", "write", "append", "add", "format", "route"),
    *("split", "rsplit", "partition", "rpartition", "strip", "lstrip", "rstrip", "replace"),
    *("startswith", "endswith", "removeprefix", "removesuffix", "find", "rfind", "index", "count"),
    *("compile", "match", "fullmatch", "search", "sub", "findall", "get", "post", "urljoin"),
    *("debug", "info", "warning", "error", "assertEqual", "assertIn", "dumps"),
))  # fmt: skip
# To any other function, "/" and ".." are more likely an operator or an ellipsis.
FILE_FUNCTIONS = ("open", "os.", "pathlib.", "shutil.", "glob.")


class Expressions:
    def __init__(self, facts: Facts, scope: Scope, *, reports_calls: bool) -> None:
        self.facts = facts
        self.scope = scope
        self.reports_calls = reports_calls
        # Identifiers, attributes and string arguments, each with its first line.
        self.words: dict[str, int] = {}
        # The same for every string.
        self.strings: dict[str, int] = {}
        # The same for what it gives to `pip install`.
        self.pip_specs: dict[str, int] = {}

    def note_import(self, module: str, line: int, members: tuple[str, ...] = ()) -> None:
        raise NotImplementedError

    def visit(self, node: Any) -> Meanings:
        """Walk a node, and report what it stands for as used."""
        meanings = self.resolve(node)
        if meanings and self.reports_calls:
            self.report_uses(meanings, node.lineno)
        return meanings

    def visit_all(self, nodes: list[Any]) -> None:
        for node in nodes:
            if isinstance(node, ast.AST):
                self.visit(node)

    def report_uses(self, meanings: Meanings, line: int) -> None:
        for meaning in meanings if self.reports_calls else ():
            if meaning[0] != TEXT:
                self.facts.add("use", meaning, line)

    def resolve(self, node: Any) -> Meanings:
        """Walk a node, and leave what it stands for to the caller."""
        handler: Callable[[Any], Meanings | None] | None
        handler = getattr(self, "on_" + type(node).__name__, None)
        if handler:
            return handler(node) or ()
        self.visit_children(node)
        return ()

    def visit_children(self, node: Any) -> None:
        for field in node._fields:
            child = getattr(node, field, None)
            if type(child) is list:
                self.visit_all(child)
            elif isinstance(child, ast.AST) and child._fields:
                self.visit(child)

    def on_Constant(self, node: ast.Constant) -> Meanings:
        value = node.value
        if isinstance(value, bytes):
            value = value[: names.MAX_LENGTH].decode("latin-1")
        if not isinstance(value, str):
            return ()
        self.strings.setdefault(value, node.lineno)
        return names.text(value)

    def on_JoinedStr(self, node: ast.JoinedStr) -> Meanings:
        parts = [names.texts(self.visit(part)) or [UNKNOWN] for part in node.values]
        return names.text("".join([part[0] for part in parts]))

    def on_BinOp(self, node: ast.BinOp) -> Meanings:
        left, right = names.texts(self.visit(node.left)), names.texts(self.visit(node.right))
        if left and isinstance(node.op, ast.Add):
            return names.text(left[0] + (right[0] if right else UNKNOWN))
        return ()

    def on_IfExp(self, node: ast.IfExp) -> Meanings:
        self.visit(node.test)
        return names.join(self.visit(node.body), self.visit(node.orelse))

    def on_BoolOp(self, node: ast.BoolOp) -> Meanings:
        meanings: Meanings = ()
        for value in node.values:
            meanings = names.join(meanings, self.visit(value))
        return meanings

    def on_Name(self, node: ast.Name) -> Meanings:
        if isinstance(node.ctx, ast.Load):
            self.words.setdefault(node.id, node.lineno)
            return self.scope.look_up(node.id)
        if isinstance(node.ctx, ast.Store):
            self.scope.bind(node.id)
        elif not self.scope.names.get(node.id):
            self.scope.names.pop(node.id, None)  # `del` uncovers the builtin again.
        return ()

    def on_Attribute(self, node: ast.Attribute) -> Meanings:
        self.words.setdefault(node.attr, node.lineno)
        return self.members(self.resolve(node.value), [node.attr], node.lineno)

    def on_Subscript(self, node: ast.Subscript) -> Meanings:
        owners = self.visit(node.value)
        keys = names.texts(self.visit(node.slice))
        is_table = (
            owners in (("builtins",), ("sys.modules",))
            or getattr(node.value, "attr", None) == "__dict__"
            or isinstance(node.value, ast.Call)
        )
        return self.members(owners, keys, node.lineno) if is_table else ()

    def members(self, owners: Meanings, attributes: list[str], line: int) -> Meanings:
        meanings: Meanings = ()
        for attribute in attributes or [UNKNOWN]:
            if attribute in ESCAPES:
                self.report_uses((attribute,), line)
            if owners and attribute:
                meanings = names.join(meanings, names.member(owners, attribute))
        return meanings

    def on_Call(self, node: ast.Call) -> Meanings:
        return self.call(node, self.resolve(node.func))

    def call(self, node: ast.Call, callees: Meanings) -> Meanings:
        callee = callees[0] if callees else ""
        arguments = [self.visit(value) for value in node.args]
        keywords = [self.visit(keyword.value) for keyword in node.keywords]
        self.note_strings(node, callee, [*arguments, *keywords])
        first = arguments[0] if arguments else ()
        if node.args and callee.startswith(pip_calls.RUNNERS):
            self.pip_specs.update(dict.fromkeys(pip_calls.specs_in(node.args[0]), node.lineno))

        if callee in IMPORTERS and (modules := self.import_by_call(node, callee, first)):
            return modules
        self.report_uses(callees, node.lineno)
        if callee == "getattr" and len(arguments) > 1:
            return self.members(first, names.texts(arguments[1]), node.lineno)
        return first if callee == "vars" else ()

    def import_by_call(self, node: ast.Call, callee: str, argument: Meanings) -> Meanings:
        modules = names.texts(argument)
        if not all(part.isidentifier() for module in modules for part in module.split(".")):
            return ()
        for module in modules:
            self.note_import(module, node.lineno)
        if callee.endswith("__import__") and len(node.args) == 1 and not node.keywords:
            return tuple([module.partition(".")[0] for module in modules])
        return tuple(modules)

    def note_strings(self, node: ast.Call, callee: str, arguments: list[Meanings]) -> None:
        for argument in arguments:
            for value in names.texts(argument) if argument else ():
                self.words.setdefault(value, node.lineno)
                if self.reports_calls and (value.startswith("/") or ".." in value):
                    self.note_path(node, callee, value)

    def note_path(self, node: ast.Call, callee: str, value: str) -> None:
        path = normpath(value).replace("//", "/")
        if not (path + "/").startswith(("/", "../")):
            return
        word = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        takes_text = word in TEXT_TAKERS or word.endswith(("Error", "Exception"))
        if callee.startswith(FILE_FUNCTIONS) or not (takes_text or path in ("/", "..")):
            self.facts.add("path", path, node.lineno)
