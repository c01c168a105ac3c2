"""The mix of jobs, and what each should give."""

import base64
import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

TURNS = 10


@dataclass
class Step:
    job: dict
    status: str = "ok"
    holds: Callable[[dict], bool] = lambda result: True


def printing(number: int, language: str, code: str, **fields) -> Step:
    """`code` prints the number and the time, so that two runs of one job can be told apart."""
    job = {"language": language, "code": code, **fields}
    return Step(job, holds=lambda result: result["stdout"].startswith(f"{number} "))


def python(number: int, **fields) -> list[Step]:
    return [printing(number, "python", f"import time; print({number}, time.time_ns())", **fields)]


def bash(number: int) -> list[Step]:
    return [printing(number, "bash", f"echo {number} $EPOCHREALTIME")]


def javascript(number: int) -> list[Step]:
    return [printing(number, "javascript", f"console.log('{number}', Date.now())")]


def streamed(number: int) -> list[Step]:
    return python(number, stream=True)


def with_files(number: int) -> list[Step]:
    text = f"{number} " * 500
    job = {
        "language": "python",
        "code": "open('out', 'w').write(open('in/a').read()); result = INPUT_DATA",
        "files": [{"path": "in/a", "content": text}],
        "input": [number],
    }

    def came_back(result: dict) -> bool:
        contents = [base64.b64decode(file["content_base64"]) for file in result["files"]]
        return contents == [text.encode()] and result["data"] == [number]

    return [Step(job, holds=came_back)]


def with_cases(number: int) -> list[Step]:
    cases = [{"stdin": str(n), "expected_stdout": str(2 * n)} for n in (number, 1)]
    job = {"language": "python", "code": "print(2 * int(input()))", "cases": cases}
    return [Step(job, holds=lambda result: result["passed"])]


def session(number: int) -> list[Step]:
    """The count shows a turn that ran twice, or not at all."""
    name = {"session": f"s{number}"}
    code = "count = globals().get('count', 0) + 1\ncount"
    turns = [
        Step(name | {"code": code}, holds=lambda result, n=n: result.get("value") == str(n))
        for n in range(1, TURNS + 1)
    ]
    opening = Step(name | {"op": "session.open", "language": "python"})
    turns.insert(TURNS // 2, Step(name | {"op": "session.pause"}))
    return [opening, *turns, Step(name | {"op": "session.close"})]


def misbehaving(status: str, language: str, code: str, **limits) -> Callable[[int], list[Step]]:
    return lambda _: [Step({"language": language, "code": code, "limits": limits}, status)]


# A step that costs a container or a start of Node is rare, or it would take most of the run.
WEIGHTS = {
    python: 600,
    bash: 280,
    with_files: 40,
    with_cases: 20,
    streamed: 20,
    javascript: 4,
    session: 0.5,
    misbehaving("error", "python", "raise ValueError(1)"): 10,
    misbehaving("error", "bash", "kill -SEGV $$"): 5,
    misbehaving("invalid", "no-such-language", ""): 5,
    misbehaving("ok", "bash", "for i in 1 2 3; do setsid sleep 999 & done; mkdir -m 0 /tmp/d"): 5,
    misbehaving("ok", "python", "print('x' * 300_000)", output_bytes=1000): 5,
    misbehaving("timeout", "bash", "sleep 999", timeout_ms=50): 2,
    misbehaving("timeout", "python", "while True: pass", timeout_ms=50): 2,
    misbehaving("memory_limit", "python", "b'x' * 2**28", memory_mb=64): 0.5,
}


def chains() -> Iterator[list[Step]]:
    """Lists of steps, to be sent one after another. One of each kind comes first."""
    chooser = random.Random(1)
    kinds, weights = list(WEIGHTS), list(itertools.accumulate(WEIGHTS.values()))
    for number in itertools.count():
        first = number < len(kinds)
        kind = kinds[number] if first else chooser.choices(kinds, cum_weights=weights)[0]
        steps = kind(number)
        for index, step in enumerate(steps):
            step.job["id"] = f"{number}.{index}"
        yield steps
