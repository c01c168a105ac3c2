"""The command line. Run as a program it only checks one, so that a typo starts no stack."""

import argparse
import json
import os
import textwrap
from pathlib import Path

# Each topic's module in topics/, which has a function measure_TOPIC.
HEADLINE = {
    **dict.fromkeys(("print", "numpy", "preamble", "unittest", "scipy", "cases"), "warm"),
    "programs": "throughput",
    "package": "warm",
    "recompile": "compiled",
    **dict.fromkeys(("newcomer", "limit", "fresh"), "cold"),
    **dict.fromkeys(("tenants", "backlog"), "tenants"),
    "node": "node",
    "distance": "distance",
}
FURTHER = {
    "pandas": "warm",
    "spares": "node",
    **{name: name for name in ("peers", "stages", "throughput", "bash", "compiled", "policy")},
    **{name: name for name in ("sessions", "gateway", "scaling", "sizes", "memory", "audit")},
    **{name: name for name in ("printing", "languages", "checkpoints", "paused")},
    **dict.fromkeys(("opens", "forks"), "sessions"),
    "protocols": "gateway",
    **{name: name for name in ("pages", "agents")},
    **dict.fromkeys(("checker", "data"), "judging"),
}
TOPICS = HEADLINE | FURTHER
EXAMPLES = """examples:
  scripts/bench
  scripts/bench headline --json results.json
  eval "$(scripts/dev env)"; scripts/bench --reuse --quick sessions
"""


def topics_named(name: str) -> list[str]:
    if name == "headline":
        return list(HEADLINE)
    if name not in TOPICS:
        known = " ".join(["headline", *TOPICS])
        raise argparse.ArgumentTypeError(f"no topic {name!r}; there are: {known}")
    return [name]


def listing(title: str, names: dict) -> str:
    return f"{title}:\n{textwrap.indent(textwrap.fill(' '.join(names), 76), '  ')}\n\n"


def writable(name: str) -> Path:
    path = Path(name)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {name}")
    return path


def programs_in(name: str) -> list[tuple[str, str | None]]:
    try:
        lines = Path(name).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {name}: {error}") from None
    programs = []
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line) if line.strip() else {"job": {}}
            if entry["job"].get("language") == "python":
                stdout = entry.get("expect", {}).get("stdout")
                programs.append((entry["job"]["code"], stdout if isinstance(stdout, str) else None))
        except (ValueError, LookupError, TypeError, AttributeError):
            shape = '{"job":{"language":"python","code":"..."}}'
            raise argparse.ArgumentTypeError(f"{name}: line {number} is not {shape}") from None
    if not programs:
        raise argparse.ArgumentTypeError(f"{name} has no job whose language is python")
    return programs


def parse() -> argparse.Namespace:
    own = [(path.read_text(), "") for path in sorted(Path(__file__).parent.glob("programs/*.py"))]
    topics = listing("topics that `headline` stands for", HEADLINE) + listing("others", FURTHER)
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Times sandq beside its baselines, and judges each target.",
        epilog=topics + EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("topics", nargs="*", type=topics_named, metavar="TOPIC", help="those to run (default: all)")
    add("--quick", action="store_true", help="few samples: tests the rows, and judges nothing")
    add("--reuse", action="store_true", help="use the servers that the environment names")
    add("--json", type=writable, metavar="FILE", help="also write the results there")
    about = "Python programs to use as real work: JSON lines, each with a `job`"
    add("--programs", type=programs_in, default=own, metavar="FILE", help=about)
    options = parser.parse_args()
    chosen = [name for names in options.topics for name in names]
    options.topics = list(dict.fromkeys(chosen or TOPICS))
    return options


if __name__ == "__main__":
    parse()
