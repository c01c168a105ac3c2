"""Reports facts about a job's source, for the worker to judge. Runs none of it."""

from __future__ import annotations

import _ast as ast
import os
import sys

from . import pip_calls, providers, restricted
from .facts import MAX_FACTS, Facts
from .names import Scope
from .providers import SANDBOX, Providers
from .statements import OPTIONAL, Walker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# A syntax tree takes about a hundred times its source, out of the job's memory.
MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 8 << 20
# The walk takes several frames for each level of the tree.
RECURSION_LIMIT = 12000
PARSE_FLAGS = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class KnownFile:
    """What a file's text says by itself, which holds until that text changes."""

    def __init__(self, key: tuple[int, bool, bool], facts: Facts, walker: Walker | None) -> None:
        self.key, self.facts, self.walker = key, facts, walker


class Inspector:
    """Inspects a job, or one turn of a session after another."""

    def __init__(self, inspection_type: type[Inspection] | None = None) -> None:
        self.inspection_type = inspection_type or Inspection
        self.scope = self.pending_scope = Scope()
        self.known: dict[str, KnownFile] = {}

    def inspect_text(
        self,
        source: str | bytes,
        options: list[str],
        file: str = "main.py",
        with_files: bool = True,
        env: dict[str, str] | None = None,
    ) -> bytes:
        """The facts about the source, and the job's other files, as a JSON array."""
        # The parser's warnings are for the run to print.
        stderr, sys.stderr = sys.stderr, None
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(RECURSION_LIMIT)
        try:
            inspection = self.inspection_type(options, file, os.environ if env is None else env)
            self.pending_scope = self.scope.copy()
            inspection.read(file, source, self.pending_scope)
            if with_files:
                inspection.read_other_files(self.known)
            return inspection.conclude()
        finally:
            sys.setrecursionlimit(limit)
            sys.stderr = stderr

    def commit(self) -> None:
        """The last text runs, so later ones see its names."""
        self.scope = self.pending_scope


def inspect_program(path: str, options: list[str], env: dict[str, str]) -> bytes:
    file = path.removeprefix(SANDBOX + "/")
    return Inspector().inspect_text(read_source(file), options, file, env=env)


def read_source(file: str) -> bytes:
    with open(f"{SANDBOX}/{file}", "rb", buffering=0) as source:
        return source.read(min(os.fstat(source.fileno()).st_size, MAX_FILE_BYTES + 1))


class Inspection:
    walker_type = Walker

    def __init__(self, options: list[str], main: str, env: Mapping[str, str]) -> None:
        self.main = main
        self.facts = Facts()
        self.reports_calls = "calls" in options
        self.allowed = restricted.allowed_modules(options)
        self.companions = [
            option.removeprefix("companion=").rpartition(":")[::2]
            for option in options
            if option.startswith("companion=")
        ]
        self.all_files = providers.list_files()
        self.files = [file for file in self.all_files if file.endswith(providers.MODULE_SUFFIXES)]
        folders = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]
        self.providers = Providers(self.files, folders, has_volume="dependencies" in options)
        self.walkers: dict[str, Walker] = {}
        self.others: dict[str, KnownFile] = {}
        self.bytes_left = MAX_TOTAL_BYTES

    def read_other_files(self, known: dict[str, KnownFile]) -> None:
        """A session may hold a whole repository, so `known` saves parsing it for each turn."""
        for file in known.keys() - self.files:
            del known[file]
        count = 0
        for file in self.files:
            self.facts.file = file
            if file == self.main:
                continue
            if not file.endswith(".py"):
                self.facts.add("unreadable", "it is compiled code", 1)
            elif self.bytes_left < 0:
                self.facts.add("unreadable", "the job has over 8 MiB of source", 1)
                return
            else:
                try:
                    known[file] = self.others[file] = self.read_other(file, known.get(file))
                except OSError as error:
                    self.facts.add("unreadable", error.strerror or "it cannot be read", 1)
                    continue
                count += known[file].facts.count
            if count >= MAX_FACTS:
                return  # The report is full, and says so.

    def read_other(self, file: str, known: KnownFile | None) -> KnownFile:
        source = read_source(file)
        key = (hash(source), self.reports_calls, self.allowed is None)
        if known and known.key == key and known.walker:
            self.bytes_left -= len(source)
            self.walkers[file] = known.walker
            return known
        all_facts, self.facts = self.facts, Facts()
        try:
            self.read(file, source, Scope())
            if walker := self.walkers.get(file):
                walker.bodies.clear()  # They hold the syntax tree.
            return KnownFile(key, self.facts, walker)
        finally:
            self.facts = all_facts

    def read(self, file: str, source: str | bytes, scope: Scope) -> None:
        self.facts.file = file
        self.bytes_left -= len(source)
        if len(source) > MAX_FILE_BYTES:
            self.facts.add("unreadable", "it is over 1 MiB", 1)
            return
        try:
            tree = self.parse(source)
            self.walkers[file] = self.walker_type(
                self.facts, scope, reports_calls=self.reports_calls
            )
            self.walkers[file].walk(tree)
            if self.allowed is not None:
                for line, message in restricted.refusals(tree, file):
                    self.facts.add("restricted", message, line)
        except (SyntaxError, ValueError) as error:
            why = "syntax" if file == self.main else "it has a syntax error"
            self.facts.add("unreadable", why, max(getattr(error, "lineno", 1) or 1, 1))
        except (RecursionError, MemoryError):
            self.facts.add("unreadable", "it is nested too deeply", 1)

    def parse(self, source: str | bytes) -> Any:
        return compile(source, "<inspection>", "exec", PARSE_FLAGS, dont_inherit=True)

    def conclude(self) -> bytes:
        changes_path = any(map(may_change_path, self.walkers.values()))
        # The program first, so that its imports are reported however many names the rest have.
        for file in (self.main, *self.others):
            self.facts.file = file
            if file in self.others:
                self.facts.add_all(self.others[file].facts)
            if (walker := self.walkers.get(file)) is None:
                continue
            # First, so that a version that it names is not taken for a second import.
            self.report_pip_specs(walker)
            self.report_imports(walker, changes_path=changes_path)
            for word, module in self.companions:
                if (line := line_with(word, walker)) and self.providers.missing(module):
                    self.facts.add("optional", module, line)
        self.report_companions_of_files()
        return self.facts.to_json()

    def report_pip_specs(self, walker: Walker) -> None:
        installed = pip_calls.installed_names(
            self.providers.search_path if walker.pip_specs else []
        )
        for spec, line in walker.pip_specs.items():
            if pip_calls.name_of(spec) not in installed:
                self.facts.add("pip", spec, line)

    def report_companions_of_files(self) -> None:
        self.facts.file = self.main
        for word, module in self.companions:
            is_used = word.startswith("*") and any(matches(word, file) for file in self.all_files)
            if is_used and self.providers.missing(module):
                self.facts.add("optional", module, 1)

    def report_imports(self, walker: Walker, *, changes_path: bool) -> None:
        for item in walker.imports:
            if self.reports_calls:
                self.facts.add("import", item.module, item.line)
            if self.allowed is not None and not restricted.may_import(item.module, self.allowed):
                self.facts.add("restricted", restricted.refusal_of(item.module), item.line)
            top = item.module.partition(".")[0]
            if self.providers.is_own(top, self.facts.file, changes_path=changes_path):
                continue
            is_optional = item.need == OPTIONAL or self.providers.may_be_own(top)
            for name in self.providers.missing(item.module, item.members):
                self.facts.add("optional" if is_optional else "missing", name, item.line)


def line_with(word: str, walker: Walker) -> int | None:
    """Where the code first has a companion's word."""
    if "*" not in word:
        return walker.words.get(word)
    return next((line for text, line in walker.strings.items() if matches(word, text)), None)


def matches(pattern: str, text: str) -> bool:
    start, _, end = pattern.partition("*")
    return text.startswith(start) and text.endswith(end)


def may_change_path(walker: Walker) -> bool:
    words = walker.words
    return "addsitedir" in words or (
        "sys" in words and "path" in words and not words.keys().isdisjoint(("insert", "append"))
    )
