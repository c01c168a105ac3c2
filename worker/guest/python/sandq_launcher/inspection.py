"""Reports facts about a job's source, for the worker to judge. Runs none of it."""

from __future__ import annotations

import _ast as ast
import os
import sys

from . import pip_calls, providers, restricted
from .facts import MAX_FACTS, Facts
from .interpreter import WORK_FOLDER
from .names import Scope
from .providers import Providers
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
# What a file is inspected for, as the options name it.
GOALS = ("calls", "packages")

if TYPE_CHECKING:
    # By file: its size and time, the goals for which it has been reported, and may_change_path.
    Reported = dict[str, tuple[tuple[int, int], tuple[str, ...], bool]]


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
        self.reported: Reported = {}
        self.pending_reported: Reported = {}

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
            if "changed" in options:
                inspection.leave_out(self.reported)
            if with_files and "no_files" not in options:
                inspection.read_other_files(self.known)
            self.pending_reported = self.reported if "no_files" in options else inspection.reported
            return inspection.conclude()
        finally:
            sys.setrecursionlimit(limit)
            sys.stderr = stderr

    def commit(self) -> None:
        """The last text runs, so later ones see its names, and its report has been heeded."""
        self.scope, self.reported = self.pending_scope, self.pending_reported


def inspect_program(path: str, options: list[str], env: dict[str, str]) -> bytes:
    file = path.removeprefix(WORK_FOLDER + "/")
    return Inspector().inspect_text(read_source(file), options, file, env=env)


def read_source(file: str) -> bytes:
    with open(f"{WORK_FOLDER}/{file}", "rb", buffering=0) as source:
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
        self.all_files = [] if "no_files" in options else providers.list_files()
        self.files = [file for file in self.all_files if file.endswith(providers.MODULE_SUFFIXES)]
        folders = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]
        self.providers = Providers(self.files, folders, has_volume="dependencies" in options)
        self.walkers: dict[str, Walker] = {}
        self.others: dict[str, KnownFile] = {}
        self.bytes_left = MAX_TOTAL_BYTES
        self.goals = tuple(goal for goal in GOALS if goal in options)
        self.to_read = self.files
        self.reported: Reported = {}
        # The goals that a file's earlier report has met.
        self.met: dict[str, tuple[str, ...]] = {}

    def leave_out(self, before: Reported) -> None:
        """Report a file once for each goal, until it changes. Its status is all that is read."""
        self.to_read = []
        for file in self.files:
            if providers.is_cached_bytecode(file):
                continue
            try:
                status = os.stat(f"{WORK_FOLDER}/{file}")
            except OSError:
                continue
            version = status.st_size, status.st_mtime_ns
            old = before.get(file)
            entry = old if old and old[0] == version else (version, (), False)
            if entry[1] not in (self.goals, GOALS) and self.goals:
                self.to_read.append(file)
                self.met[file] = entry[1]
                entry = version, GOALS if entry[1] else self.goals, entry[2]
            self.reported[file] = entry

    def read_other_files(self, known: dict[str, KnownFile]) -> None:
        """A session may hold a whole repository, so `known` saves parsing it for each turn."""
        for file in known.keys() - self.files:
            del known[file]
        count = 0
        for file in self.to_read:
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
        changers = [file for file, walker in self.walkers.items() if may_change_path(walker)]
        for file in self.reported.keys() & changers:
            self.reported[file] = *self.reported[file][:2], True
        changes_path = bool(changers) or any(entry[2] for entry in self.reported.values())
        # The program first, so that its imports are reported however many names the rest have.
        for file in (self.main, *self.others):
            self.facts.file = file
            met, walker = self.met.get(file, ()), self.walkers.get(file)
            if file in self.others and "calls" not in met:
                self.facts.add_all(self.others[file].facts)
            if walker and "calls" not in met:
                self.report_imports(walker)
            if walker and "packages" not in met:
                self.report_packages(walker, changes_path=changes_path)
        self.report_companions_of_files()
        return self.facts.to_json()

    def report_packages(self, walker: Walker, *, changes_path: bool) -> None:
        # First, so that a version that it names is not taken for a second import.
        self.report_pip_specs(walker)
        for item in walker.imports:
            top = item.module.partition(".")[0]
            if self.providers.is_own(top, self.facts.file, changes_path=changes_path):
                continue
            is_optional = item.need == OPTIONAL or self.providers.may_be_own(top)
            for name in self.providers.missing(item.module, item.members):
                self.facts.add("optional" if is_optional else "missing", name, item.line)
        for word, module in self.companions:
            if (line := line_with(word, walker)) and self.providers.missing(module):
                self.facts.add("optional", module, line)

    def report_pip_specs(self, walker: Walker) -> None:
        installed = pip_calls.installed_names(
            self.providers.search_path if walker.pip_specs else []
        )
        for spec, line in walker.pip_specs.items():
            if pip_calls.name_of(spec) not in installed:
                self.facts.add("pip", spec, line)

    def report_companions_of_files(self) -> None:
        self.facts.file = self.main
        names = "\0".join((*self.all_files, ""))
        for word, module in self.companions:
            is_used = word.startswith("*") and f"{word[1:]}\0" in names
            if is_used and self.providers.missing(module):
                self.facts.add("optional", module, 1)

    def report_imports(self, walker: Walker) -> None:
        for item in walker.imports:
            if self.reports_calls:
                self.facts.add("import", item.module, item.line)
            if self.allowed is not None and not restricted.may_import(item.module, self.allowed):
                self.facts.add("restricted", restricted.refusal_of(item.module), item.line)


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
