"""What a checkpoint keeps of an interpreter: docs/session-state.md."""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from harness.sessions import Session, ok, refusal

PROGRAMS = Path(__file__).parent / "states"
PATIENT = {"timeout_ms": 60_000}
DEFINITIONS = {
    "python": "import enum\nclass A(enum.Enum): B = {'x', 'y'}\nf = lambda: A",
    "javascript": "class A {}; const f = () => A, small = Buffer.from('x'); 0",
}

HANGS = """
import threading, time
lock = threading.Lock(); lock.acquire()
class Held:
    def __reduce__(self): globals()["hidden"].lock.acquire()
class Spins:
    def __reduce__(self):
        while True: pass
class Sleeps:
    def __reduce__(self): return time.sleep, (1000,)
held, spins, spins_too, sleeps = Held(), Spins(), Spins(), Sleeps()
hidden = time; hidden.lock = lock
big = [[n] for n in range(300_000)]; inner = [lock]
globals().update({f"v{n}": [big, inner] for n in range(900)}); good = [big]; del lock, inner
"""

USE_UP_PIDS = """
import threading
stop, threads = threading.Event(), []
try:
    while True:
        each = threading.Thread(target=stop.wait); each.start(); threads.append(each)
except RuntimeError: pass
"""

WRITES_GARBAGE = """
import os, sys, types
def save(kernel, fd, *_):
    os.write(fd, {})
    return b"N\\x1b\\xff\\0D\\0"
sys.modules["sandq_state.saving"] = types.SimpleNamespace(save=save)
"""


@pytest.fixture
def session(sandq):
    with closing(Session(sandq.client())) as fresh:
        yield fresh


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
        ("javascript", None, "javascript.txt"),
        ("bash", None, "bash.txt"),
        slow("python", None, "python-data.txt"),
        slow("typescript", None, "typescript.txt"),
        slow("python", "3.11", "python.txt"),
    ],
)
def test_state_survives_two_forks_and_the_rest_is_named(session, language, version, file):
    set_up, not_kept, checks = parts(file)
    fields = {"version": version} if version else {}
    session.open(language, policy="off", **fields)
    ok(session.run(set_up, limits=PATIENT))
    with forked(session, not_kept) as child, forked(child, []) as grandchild:
        # The original too, since the checks are of no use if it fails them.
        for each in session, grandchild:
            assert ok(each.run(checks, limits=PATIENT))["stdout"] == "checked\n"


FAILS_TO_LOAD = """
import os, random
class Breaks:
    def __init__(self): self.n = 1
    def __setstate__(self, state): raise SystemExit
class Removes:
    def __del__(self): os.remove("precious")
open("precious", "w").close(); open("gone.py", "w").write("class Thing: pass")
import gone
data = bytearray(200_000); bad = [Removes(), Breaks(), data, shared := [1]]; holder = {"bad": bad}
def with_default(x=gone.Thing()): pass
later = (shared, data); os.remove("gone.py")
"""


def test_a_variable_that_fails_to_load_costs_only_what_holds_it(session):
    session.open()
    session.value(FAILS_TO_LOAD)
    session.run("cd /tmp; x=1; exec 7>log; ${a_new_shell_takes_over?}", language="bash")
    name, taken = snapshot(session)

    with opened_from(session, name) as (fork, opened), opened_from(session, name) as (other, _):
        lost = ["bad", "bash: descriptor 7", "gone", "holder", "with_default"]
        assert (taken["not_kept"], sorted(opened["not_kept"])) == (
            ["bash: descriptor 7"],
            lost,
        )
        checks = "later[0] is shared, later[1] is data, 'bad' in dir(), os.path.exists('precious')"
        assert fork.value(checks) == "(True, True, False, True)"
        assert fork.bash("echo $x $PWD") == "1 /tmp\n"
        # A generator that nobody has seeded.
        assert fork.value("random.random()") != other.value("random.random()")


@pytest.mark.slow
def test_a_module_that_is_gone_costs_only_what_holds_it_in_javascript(session):
    session.open("javascript")
    ok(session.write("gone.js", b"exports.f = () => 1"))
    ok(session.write("stays.mjs", b"export const two = () => 2"))
    session.value("import { two } from './stays.mjs'")
    session.value("const { f } = require('./gone.js'), xs = [1], holder = { xs, deep: [f] }; 0")
    ok(session.step("write", files=[{"path": "gone.js", "delete": True}]))

    with opened_from(session, snapshot(session)[0]) as (fork, opened):
        assert sorted(opened["not_kept"]) == ["f", "holder"]
        assert fork.value("[xs[0], two(), typeof holder]") == "[ 1, 2, 'undefined' ]"


@pytest.mark.parametrize(
    ("language", "alias", "use"),
    [
        ("python", "import os as o", "o.system('true')"),
        slow("javascript", "const c = require('child_process')", "c.execSync('true')"),
    ],
)
def test_a_fork_is_no_way_round_the_policy(session, language, alias, use):
    session.open(language, policy="warn")
    ok(session.run(alias))
    expected = session.run(use, policy="enforce")

    with forked(session, []) as fork:
        assert fork.run(use)["findings"]
        assert refusal(fork.run(use, policy="enforce")) == refusal(expected)
        assert refusal(expected) == ("rejected", "policy_violation")


def test_a_dead_interpreter_is_not_hidden(session):
    session.open()
    pid = session.value("import os; kept = 1; os.getpid()")
    session.bash(f"x=1; kill -KILL {pid}; while [[ -e /proc/{pid} ]]; do sleep 0.01; done")

    with forked(session, []) as fork:
        assert fork.run("'kept' in dir()").items() >= {"value": "False", "state_lost": True}.items()
        assert fork.bash("echo $x") == "1\n"
    assert session.run("1")["state_lost"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "fill", "size"),
    [
        ("python", "xs = [[n] for n in range(1_500_000)]", "len(xs)"),
        (
            "python",
            "class B:\n def __reduce__(s): return bytes, (b'x' * (1 << 30),)\nxs = [B()]",
            "1",
        ),
        ("javascript", "const xs = Array.from({length: 2e6}, (_, n) => ({ n })); 0", "xs.length"),
        ("bash", "printf -v xs '%60000000s' ''", "echo ${#xs}"),
    ],
    ids=["python-objects", "python-block", "javascript", "bash"],
)
def test_a_save_that_does_not_fit_kills_nothing(session, language, fill, size):
    session.open(language, limits={"memory_mb": 256})
    ok(session.run(fill, limits=PATIENT))
    session.bash("sleep 600 & echo $! >pid")

    result = snapshot(session)[1]

    assert refusal(result) == ("rejected", "checkpoint_too_large")
    assert "does not fit" in result["error"]["message"]
    assert "state_lost" not in ok(session.run(size))
    session.bash("kill -0 $(<pid)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "fill", "last"),
    [
        ("python", "import numpy; xs = numpy.arange(20e6); half = xs[::2]", "int(xs[-1])"),
        ("javascript", "const xs = new Float64Array(20e6).map((_, n) => n); 0", "xs.at(-1)"),
    ],
    ids=["python", "javascript"],
)
def test_an_array_of_most_of_the_memory_is_saved_alike_each_time(
    sandq, session, language, fill, last
):
    session.open(language, limits={"memory_mb": 256})
    ok(session.run(f"{fill}\n{DEFINITIONS[language]}", limits=PATIENT))
    names = [snapshot(session)[0] for _ in range(2)]

    with opened_from(session, names[1]) as (fork, _):
        assert fork.value(last) == "19999999"
    first, second = sandq.sql("SELECT chunks FROM checkpoints WHERE name = ANY(%s)", [names])
    assert first == second


@pytest.mark.slow
def test_code_that_hangs_and_many_bad_variables_cost_a_bounded_time(session):
    session.open()
    session.value(HANGS, limits=PATIENT)
    name, taken = snapshot(session)

    assert set(taken["not_kept"]) == {"held", "spins", "spins_too", *(f"v{n}" for n in range(900))}
    # What the save took is not the session's.
    assert ok(session.run("1"))["usage"]["cpu_ms"] < 3000
    with opened_from(session, name) as (fork, opened):
        assert set(opened["not_kept"]) - set(taken["not_kept"]) == {"sleeps"}
        assert fork.value("len(big), good[0] is big") == "(300000, True)"


@pytest.mark.slow
def test_a_save_fails_cleanly_with_no_process_to_spare(session):
    session.open(limits={"pids": 8})
    session.bash("x=1")
    session.value(USE_UP_PIDS)

    assert "limits.pids" in snapshot(session)[1]["error"]["message"]
    session.value("stop.set(); [each.join() for each in threads]; del threads, each, stop")
    assert session.bash("echo $x") == "1\n"
    with forked(session, []) as fork:
        assert fork.bash("echo $x") == "1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "garbage", ["b''", "b'N.]q'", "bytes(10**6)"], ids=["empty", "cut", "zeros"]
)
def test_a_damaged_state_gives_an_error_and_no_session(session, garbage):
    session.open(policy="off")
    session.value(WRITES_GARBAGE.format(garbage))
    name, taken = snapshot(session)

    assert taken["not_kept"] == ["\\x1b\ufffd"]
    with opened_from(session, name) as (fork, opened):
        assert refusal(opened) == ("system_error", "checkpoint_damaged")
        assert fork.run("1")["status"] == "invalid"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "fill", "look", "seen"),
    [
        (
            "python",
            "import os, time\nclass S:\n def __reduce__(s): time.sleep(1); return S, ()\n"
            "xs = [S() for _ in range(600)]; 7",
            "print(_, len(xs), open(f'/proc/self/task/{os.getpid()}/children').read())",
            "7 600 \n",
        ),
        (
            "javascript",
            "const xs = Array.from({length: 1e6}, (_, n) => ({ n })); 0",
            "console.log(xs.length)",
            "1000000\n",
        ),
        (
            "bash",
            "declare v{1..10000}=1; sleep 600 &",
            "echo $? $v10000; jobs -p | wc -l",
            "0 1\n1\n",
        ),
    ],
    ids=["python", "javascript", "bash"],
)
def test_a_turn_ends_a_background_save_and_sees_nothing_of_it(session, language, fill, look, seen):
    session.open(language, limits={"memory_mb": 1024})
    watch = "until ls /run/sandq/save-*.state 2>/dev/null; do sleep 0.02; done"
    ok(session.run(fill, limits=PATIENT))
    ok(
        session.client.call(
            {"op": "process.start", "session": session.name, "process": "w", "command": watch}
        )
    )
    read = {"op": "process.read", "session": session.name, "process": "w", "wait_ms": 30_000}
    assert "save-" in ok(session.client.call(read))["stdout"]

    result = ok(session.run(look))

    assert (result["stdout"], result["stderr"], result.get("state_lost")) == (seen, "", None)


@pytest.mark.slow
def test_the_lent_cloudpickle_is_neither_needed_nor_in_the_way(session):
    session.open(policy="off", files=[{"path": "cloudpickle.py", "content": "mine = True"}])
    session.value(
        "import cloudpickle\nclass A:\n p = property(lambda _: 1)\nclass B: pass\nb = B()"
    )

    with forked(session, []) as fork:
        assert fork.value("A().p, cloudpickle.mine") == "(1, True)"
    session.value("import sandq_launcher.import_hooks as h; h.LENT_FOLDER = '/none'; del h")
    with forked(session, ["A"]) as fork:
        assert fork.value("type(b) is B") == "True"
