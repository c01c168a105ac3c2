"""The lint's parts `structure` and `unused` pass on a small sound tree, and fail on each fault."""

import shutil

import pytest

from harness import ROOT
from harness.installing import attempt

SOUND_TREE = {
    "common/base.h": """
        struct point { int x; };
        static inline int twice(int n) { return 2 * n; }
        int for_sandq(void), for_init(void), from_table(void), first(void), second(void);
    """,
    "common/base.c": """
        #include "common/base.h"
        int only_called_here(void) { return twice(1); }
        int for_sandq(void) { return only_called_here(); }
        int for_init(void) { return 0; }
        int from_table(void) { return 0; }
    """,
    "worker/main.c": """
        #include "common/base.h"
        int (*table[])(void) = {from_table};
        int main(void) { return for_sandq() + table[0](); }
    """,
    "worker/guest/init/main.c": """
        #include "common/base.h"
        int main(void) { return for_init(); }
    """,
}
INIT_SOURCES = "override INIT_SOURCES = $(wildcard worker/guest/init/*.c) common/base.c\n"


@pytest.fixture
def lint(tmp_path):
    """Runs a part on the sound tree with some text added, and returns the lines of its report."""
    (tmp_path / "Makefile").write_text(INIT_SOURCES + (ROOT / "Makefile").read_text())
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")

    def run(part: str, additions: dict[str, str]) -> list[str]:
        for name in SOUND_TREE | additions:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(SOUND_TREE.get(name, "") + additions.get(name, "") + "\n")
        done = attempt(tmp_path / "scripts/lint", part)
        assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
        return done.stdout.splitlines()

    return run


def calling(caller: str, callee: str) -> str:
    return f"int {callee}(void);\nint {caller}(void) {{ return {callee}(); }}\n"


@pytest.mark.parametrize("part", ["structure", "unused"])
def test_the_sound_tree_passes(lint, part):
    assert lint(part, {}) == []


def test_a_function_that_only_a_test_calls_is_unused(lint):
    additions = {
        "common/base.c": "int spare(void) { return 0; }",
        "tests/unit/test_base.c": calling("main", "spare"),
    }
    assert lint("unused", additions) == ["common/base.c: no program calls spare"]


def test_what_only_an_unused_function_calls_is_unused(lint):
    additions = {"common/a.c": calling("first", "second"), "common/b.c": "int second(void) {}"}
    assert lint("unused", additions) == [
        "common/a.c: no program calls first",
        "common/b.c: no program calls second",
    ]


def test_a_function_of_init_is_unused_though_sandq_uses_its_name(lint):
    additions = {
        "worker/job/a.c": "int first(void) { return 0; }",
        "worker/main.c": "__attribute__((constructor)) void start(void) { first(); }",
        "worker/guest/init/a.c": "int first(void) { return 0; }",
    }
    assert lint("unused", additions) == ["worker/guest/init/a.c: no program calls first"]


def test_an_inline_function_that_only_a_comment_names_is_unused(lint):
    additions = {"common/base.h": "/* thrice */ static inline int thrice(int n) { return 3 * n; }"}
    assert lint("unused", additions) == ["common/base.h: no program calls thrice"]


def test_an_include_may_not_point_up(lint):
    assert lint("structure", {"common/up.h": '#include "job/job.h"'}) == [
        "common/up.h:1: job/job.h: common may not include job, which is above it"
    ]


def test_two_headers_may_not_define_one_struct(lint):
    additions = {
        "worker/guest/init/a.h": "struct point { long x; };",
        "worker/job/declares.h": "struct point; /* struct point { */",
    }
    assert lint("structure", additions) == [
        "struct point is defined in common/base.h and worker/guest/init/a.h"
    ]


@pytest.mark.parametrize(
    ("folder", "program"), [("worker/job", "sandq"), ("worker/guest/init", "init")]
)
def test_calls_may_not_run_in_a_cycle(lint, folder, program):
    additions = {
        f"{folder}/a.c": calling("first", "second"),
        f"{folder}/b.c": calling("second", "third"),
        f"{folder}/c.c": calling("third", "first"),
        f"{folder}/outside.c": calling("fourth", "first"),
    }
    assert lint("structure", additions) == [
        f"calls run in a cycle in {program}:",
        f"    {folder}/a.c -> {folder}/b.c: second",
        f"    {folder}/b.c -> {folder}/c.c: third",
        f"    {folder}/c.c -> {folder}/a.c: first",
    ]
