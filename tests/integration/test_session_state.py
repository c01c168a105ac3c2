"""What a checkpoint keeps of an interpreter: docs/session-state.md."""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.sessions import Session, ok

PROGRAMS = Path(__file__).parent / "states"


def snapshot(session: Session) -> tuple[str, dict]:
    name = f"p-{uuid.uuid4()}"
    return name, session.step("snapshot", snapshot=name)


@contextmanager
def opened_from(session: Session, name: str, **fields) -> Iterator[tuple[Session, dict]]:
    with closing(Session(session.client)) as fork:
        yield fork, fork.step("open", **{"from": name}, **fields)


@contextmanager
def forked(session: Session, not_kept: list[str]) -> Iterator[Session]:
    name, result = snapshot(session)
    assert sorted(ok(result).get("not_kept", [])) == sorted(not_kept)
    with opened_from(session, name) as (fork, opened):
        ok(opened)
        yield fork


def parts(file: str) -> tuple[str, list[str], str]:
    """A program's set-up, the names that it expects to lose, and its checks."""
    before, _, rest = (PROGRAMS / file).read_text().partition("NOT KEPT:")
    names, _, checks = rest.partition("\n")
    return before.rpartition("\n")[0], names.split(), checks


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("language", "version", "file"),
    [
        ("python", None, "python.txt"),
        ("python", None, "python-data.txt"),
        ("javascript", None, "javascript.txt"),
        ("bash", None, "bash.txt"),
        slow("typescript", None, "typescript.txt"),
        slow("python", "3.11", "python.txt"),
    ],
)
def test_state_survives_two_forks_and_the_rest_is_named(sandq, language, version, file):
    set_up, not_kept, checks = parts(file)
    fields = {"version": version} if version else {}
    with closing(Session(sandq.client()).open(language, policy="off", **fields)) as session:
        ok(session.run(set_up, limits={"timeout_ms": 30000}))
        with forked(session, not_kept) as child, forked(child, []) as grandchild:
            # The original too, since the checks are of no use if it fails them.
            for each in session, grandchild:
                assert ok(each.run(checks))["stdout"] == "checked\n"
