"""The command line. Run as a program it only checks one, so that a typo starts no stack."""

import argparse
import json
import os
from pathlib import Path

TOPICS = (
    *("python", "stages", "pandas", "throughput", "node", "bash", "compiled", "dependencies"),
    *("policy", "sessions", "gateway", "scaling", "sizes", "memory", "audit", "printing"),
)
EXAMPLES = """examples:
  scripts/bench
  scripts/bench python node --json results.json
  eval "$(scripts/dev env)"; scripts/bench --reuse --quick sessions
"""


def topic(name: str) -> str:
    if name not in TOPICS:
        raise argparse.ArgumentTypeError(f"no topic {name!r}; there are: {' '.join(TOPICS)}")
    return name


def writable(name: str) -> Path:
    path = Path(name)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {name}")
    return path


def programs_in(name: str) -> list[str]:
    try:
        lines = Path(name).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {name}: {error}") from None
    codes = []
    for number, line in enumerate(lines, 1):
        try:
            job = json.loads(line)["job"] if line.strip() else {}
            if job.get("language") == "python":
                codes.append(job["code"])
        except (ValueError, LookupError, TypeError, AttributeError):
            shape = '{"job":{"language":"python","code":"..."}}'
            raise argparse.ArgumentTypeError(f"{name}: line {number} is not {shape}") from None
    if not codes:
        raise argparse.ArgumentTypeError(f"{name} has no job whose language is python")
    return codes


def parse() -> argparse.Namespace:
    own = [path.read_text() for path in sorted(Path(__file__).parent.glob("programs/*.py"))]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Times sandq beside its baselines, and judges each target.",
        epilog=f"topics:\n  {' '.join(TOPICS[:8])}\n  {' '.join(TOPICS[8:])}\n\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("topics", nargs="*", type=topic, metavar="TOPIC", help="those to run (default: all)")
    add("--quick", action="store_true", help="few samples: tests the rows, and judges nothing")
    add("--reuse", action="store_true", help="use the servers that the environment names")
    add("--json", type=writable, metavar="FILE", help="also write the results there")
    about = "Python programs to use as real work: JSON lines, each with a `job`"
    add("--programs", type=programs_in, default=own, metavar="FILE", help=about)
    return parser.parse_args()


if __name__ == "__main__":
    parse()
