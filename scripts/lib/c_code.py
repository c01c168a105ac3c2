"""The project's C files, and the symbols of the objects that `make lint-objects` builds."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

OBJECTS = Path("build/lint")
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", re.DOTALL
)


class Symbol(NamedTuple):
    source: Path
    name: str
    kind: str  # As nm writes it: T for a function, U for what another file must define.


def c_files(pattern: str) -> list[Path]:
    return sorted(path for top in ("worker", "common") for path in Path(top).rglob(pattern))


def code_of(path: Path) -> str:
    """Return the file's text without its comments and literals."""
    return COMMENT_OR_LITERAL.sub(" ", path.read_text(encoding="utf-8"))


def objects_of(program: str) -> list[Path]:
    return [Path(name) for name in (OBJECTS / f"{program}.objects").read_text().split()]


def global_symbols(objects: list[Path]) -> Iterator[Symbol]:
    command = ["nm", "--portability", "--print-file-name", "--extern-only", *map(str, objects)]
    for line in subprocess.check_output(command, text=True).splitlines():
        file, name, kind = line.split()[:3]
        source = Path(file.removesuffix(":")).relative_to(OBJECTS).with_suffix(".c")
        yield Symbol(source, name, kind)


def report(problems: list[str]) -> None:
    """Print the problems, and exit with 1 if there are any."""
    for problem in problems:
        print(problem)
    sys.exit(1 if problems else 0)
