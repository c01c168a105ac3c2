"""Walks a module in the order it runs, and keeps track of what each name is bound to."""

from __future__ import annotations

import _ast as ast

from . import names
from .expressions import Expressions
from .facts import Facts
from .names import Meanings, Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How much the program depends on an import at some place.
REQUIRED, OPTIONAL, TYPES_ONLY = range(3)
CATCH_IMPORT_ERRORS = frozenset(
    ("ImportError", "ModuleNotFoundError", "Exception", "BaseException")
)


class Import:
    def __init__(self, module: str, members: tuple[str, ...], line: int, need: int) -> None:
        self.module, self.members, self.line, self.need = module, members, line, need


class Walker(Expressions):
    def __init__(self, facts: Facts, scope: Scope, *, reports_calls: bool) -> None:
        super().__init__(facts, scope, reports_calls=reports_calls)
        self.imports: list[Import] = []
        self.need = REQUIRED
        self.bodies: list[tuple[Scope, list[Any]]] = []
        self.taken: list[tuple[str, int]] = []

    def walk(self, tree: ast.Module) -> None:
        self.visit_all(tree.body)
        # A function runs later, and so sees the names that are bound after it. The list grows.
        for scope, body in self.bodies:
            self.scope = scope
            self.visit_all(body)
        # Another file can use what this one merely imports.
        for name, line in self.taken:
            if not self.facts.has("use", name):
                self.report_uses((name,), line)

    def visit_with_need(self, nodes: list[Any], need: int) -> None:
        outer, self.need = self.need, max(self.need, need)
        self.visit_all(nodes)
        self.need = outer

    def note_import(self, module: str, line: int, members: tuple[str, ...] = ()) -> None:
        if self.need != TYPES_ONLY:
            self.imports.append(Import(module, members, line, self.need))

    def on_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.note_import(alias.name, node.lineno)
            top = alias.name.partition(".")[0]
            self.scope.bind(alias.asname or top, (alias.name if alias.asname else top,))

    def on_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "" if node.level else node.module
        if module:
            self.note_import(module, node.lineno, tuple([alias.name for alias in node.names]))
        for alias in node.names:
            self.words.setdefault(alias.name, node.lineno)
            if not module:
                self.scope.bind(alias.asname or alias.name)
            elif alias.name == "*":
                self.scope.star_modules = [*self.scope.star_modules[-names.MAX_MEANINGS :], module]
            else:
                meanings = names.member((module,), alias.name)
                self.scope.bind(alias.asname or alias.name, meanings)
                if self.need != TYPES_ONLY:
                    self.taken.append((meanings[0], node.lineno))

    def on_If(self, node: ast.If) -> None:
        self.visit(node.test)
        is_for_types = last_word(node.test) == "TYPE_CHECKING"
        self.visit_with_need(node.body, TYPES_ONLY if is_for_types else REQUIRED)
        self.visit_all(node.orelse)

    def on_Try(self, node: ast.Try) -> None:
        is_guarded = any(catches_import_error(handler.type) for handler in node.handlers)
        # An import in a handler is a fallback, which may never be reached.
        self.visit_with_need([*node.body, *node.handlers], OPTIONAL if is_guarded else REQUIRED)
        self.visit_all([*node.orelse, *node.finalbody])

    on_TryStar = on_Try

    def on_With(self, node: ast.With) -> None:
        self.visit_all(node.items)
        is_guarded = any(suppresses_import_error(item.context_expr) for item in node.items)
        self.visit_with_need(node.body, OPTIONAL if is_guarded else REQUIRED)

    def on_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        if node.name:
            self.scope.bind(node.name)
        self.visit_children(node)

    def on_MatchAs(self, node: Any) -> None:
        if node.name:
            self.scope.bind(node.name)
        self.visit_children(node)

    on_MatchStar = on_MatchAs

    def on_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        for name in node.names:
            self.scope.declare_outer(name, is_global=isinstance(node, ast.Global))

    on_Nonlocal = on_Global

    def on_Assign(self, node: ast.Assign) -> None:
        self.assign(node.targets, node.value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit_annotation(node.annotation)
        if node.value:
            self.assign([node.target], node.value)

    def on_NamedExpr(self, node: ast.NamedExpr) -> Meanings:
        return self.assign([node.target], node.value)

    def assign(self, targets: list[Any], value: Any) -> Meanings:
        is_parallel = len(targets) == 1 and is_sequence(targets[0]) and is_sequence(value)
        if is_parallel and len(targets[0].elts) == len(value.elts):
            for index, target in enumerate(targets[0].elts):
                self.assign([target], value.elts[index])
            return ()
        meanings = self.visit(value)
        for target in targets:
            if isinstance(target, ast.Name):
                self.scope.bind(target.id, meanings)
            else:
                self.visit(target)
        return meanings

    def on_For(self, node: ast.For) -> None:
        self.visit_all([node.iter, node.target, *node.body, *node.orelse])

    def on_ListComp(self, node: Any) -> None:
        self.visit(node.generators[0].iter)
        outer, self.scope = self.scope, Scope(self.scope)
        for index, generator in enumerate(node.generators):
            self.visit_all([generator.iter if index else None, generator.target, *generator.ifs])
        self.visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.scope = outer

    on_SetComp = on_DictComp = on_GeneratorExp = on_ListComp

    def on_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
        outer, self.scope = self.scope, Scope(self.scope, is_class=True)
        self.visit_all(node.body)
        self.scope = outer
        self.scope.bind(node.name)

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.visit_all(node.decorator_list)
        self.visit_annotation(node.returns)
        self.bodies.append((self.bind_parameters(node.args), node.body))
        self.scope.bind(node.name)

    on_AsyncFunctionDef = on_FunctionDef

    def on_Lambda(self, node: ast.Lambda) -> None:
        self.bodies.append((self.bind_parameters(node.args), [node.body]))

    def bind_parameters(self, args: ast.arguments) -> Scope:
        inner = Scope(self.scope)
        positional = [*args.posonlyargs, *args.args]
        for parameter in (*positional, *args.kwonlyargs, args.vararg, args.kwarg):
            if parameter:
                inner.bind(parameter.arg)
                self.visit_annotation(parameter.annotation)
        defaulted = [*positional[len(positional) - len(args.defaults) :], *args.kwonlyargs]
        for index, default in enumerate((*args.defaults, *args.kw_defaults)):
            if default:
                inner.bind(defaulted[index].arg, self.visit(default))
        return inner

    def visit_annotation(self, node: Any) -> None:
        """To name a type is not to use it, but an annotation can hold any expression."""
        if isinstance(node, ast.Subscript):
            self.visit_annotation(node.value)
            self.visit_annotation(node.slice)
        elif node:
            self.resolve(node)


def is_sequence(node: Any) -> bool:
    return type(node) in (ast.Tuple, ast.List)


def last_word(node: Any) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def catches_import_error(kind: Any) -> bool:
    if is_sequence(kind):
        return any(map(catches_import_error, kind.elts))
    return kind is None or last_word(kind) in CATCH_IMPORT_ERRORS


def suppresses_import_error(manager: Any) -> bool:
    return (
        isinstance(manager, ast.Call)
        and last_word(manager.func) == "suppress"
        and any(map(catches_import_error, manager.args))
    )
