"""Reads the command line of `pip install`, and its requirements files."""

from __future__ import annotations

import argparse
import codecs
import re
from collections.abc import Iterator
from pathlib import Path

# None of these changes what a program can import afterwards.
IGNORED_FLAGS = (
    *("-v", "--verbose", "--user", "--no-cache-dir", "--no-cache", "--break-system-packages"),
    *("--no-input", "--disable-pip-version-check", "--no-python-version-warning", "--no-color"),
    *("--no-warn-script-location", "--no-warn-conflicts", "--prefer-binary", "--isolated"),
    *("--compile", "--no-compile", "--no-clean", "--no-build-isolation", "--use-pep517"),
    *("--force-reinstall", "-I", "--ignore-installed"),
)
IGNORED_OPTIONS = (
    *("--progress-bar", "--root-user-action", "--timeout", "--default-timeout", "--retries"),
    *("--upgrade-strategy", "--only-binary", "--cache-dir"),
)
INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")


class UnsupportedError(Exception):
    """Only a real pip could do it."""


def parse(arguments: list[str]) -> argparse.Namespace:
    """`specs` gets what is named on the command line and in the files."""
    parser = argparse.ArgumentParser("pip install", allow_abbrev=False)
    parser.add_argument("specs", nargs="*", metavar="PACKAGE")
    parser.add_argument("-r", "--requirement", action="append", default=[], metavar="FILE")
    parser.add_argument("-U", "--upgrade", action="store_true")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument(*IGNORED_FLAGS, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(*IGNORED_OPTIONS, help=argparse.SUPPRESS)
    options, rest = parser.parse_known_args(arguments)
    for word in rest:
        if word.startswith("-"):
            raise refusal_of(word)
    options.specs += rest
    if not options.specs and not options.requirement:
        parser.error("name a package, or a file with -r")
    seen: set[Path] = set()
    for file in options.requirement:
        options.specs += read_requirements(Path(file), seen)
    return options


def refusal_of(word: str) -> UnsupportedError:
    option = re.split(r"[=\s]", word)[0]
    way_out = "leave it out"
    if option in INDEX_OPTIONS:
        way_out = "packages come from the operator's index, so leave it out"
    elif option in ("-e", "--editable"):
        way_out = "install the project's requirements, and put its folder on PYTHONPATH"
    return UnsupportedError(f"pip's option {option} is not supported here; {way_out}")


def read_requirements(file: Path, seen: set[Path]) -> Iterator[str]:
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    if re.match("https?:", str(file)):
        raise UnsupportedError("pip cannot read a URL here; write the requirements to a file")
    content = file.read_bytes()
    # PowerShell's `pip freeze >requirements.txt` writes UTF-16.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = content.decode("utf-16" if is_wide else "utf-8-sig", "replace").splitlines()
    text = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in lines).replace("\\\n", "")
    for line in filter(None, map(str.strip, text.split("\n"))):
        if nested := re.fullmatch(r"(?:-r|--requirement[=\s])\s*(.+)", line):
            yield from read_requirements(file.parent / nested[1], seen)
        elif option := re.search(r"^-\S+|(?<=\s)--\S+", line):
            if option[0] not in IGNORED_FLAGS:
                raise refusal_of(option[0])
        else:
            yield line
