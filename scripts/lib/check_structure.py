"""Checks that includes point one way, and that each client library stays in its folder."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and those after it.
LAYERS = [
    "commands",
    "daemon",
    "gateway",
    "client",
    "pipeline",
    "session",
    "deps",
    "sandbox",
    "broker",
    "audit",
    "docker",
    "job",
    "config",
    "guest",
    "common",
]
LIBRARY_OWNERS = {
    "broker": re.compile(r"rabbitmq-c/.*|amqp(_\w+)?\.h"),
    "audit": re.compile(r"(postgresql/)?(libpq[-/].*|postgres_ext\.h)"),
}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
MAIN = Path("worker/main.c")


def layer_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "worker" else path.parts[0]


def objection(layer: str, header: str, quoted: bool) -> str | None:
    """Return what is wrong with a file of `layer` including `header`, if anything."""
    for owner, pattern in LIBRARY_OWNERS.items():
        if pattern.fullmatch(header):
            return None if layer == owner else f"only worker/{owner} may include it"
    parts = header.split("/")
    if ".." in parts or (quoted and parts[0] not in LAYERS):
        return 'name it by its folder, as in "job/job.h"'
    if layer in LAYERS and parts[0] in LAYERS[: LAYERS.index(layer)]:
        return f"{layer} may not include {parts[0]}, which is above it"
    return None


def problems(path: Path) -> Iterator[str]:
    layer = layer_of(path)
    if layer not in LAYERS and path != MAIN:
        yield f"{path}: its folder is not one of {', '.join(LAYERS)}"
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if match and (reason := objection(layer, match[2], quoted=match[1] == '"')):
            yield f"{path}:{number}: {match[2]}: {reason}"


def main() -> int:
    paths = sorted(path for top in ("worker", "common") for path in Path(top).rglob("*.[ch]"))
    found = [problem for path in paths for problem in problems(path)]
    if not paths:
        found.append("there are no C files here; run this at the top of the checkout")
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
