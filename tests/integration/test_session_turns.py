"""What a turn does in each language: docs/sessions.md, line by line."""

from contextlib import closing

import pytest

from harness.sessions import Session, content, ok, refusal

SHORT = {"timeout_ms": 300}


def session_fixture(language: str, first_turn: str):
    @pytest.fixture(scope="module")
    def fixture(sandq):
        with closing(Session(sandq.client()).open(language)) as session:
            ok(session.run(first_turn))
            yield session

    return fixture


python = session_fixture("python", "import asyncio, os, sys, time\nkept = 41")
javascript = session_fixture("javascript", "const fs = require('fs'); const kept = 41")
typescript = session_fixture("typescript", "const kept: number = 41")
bash = session_fixture("bash", "kept=41")


def assert_state_is_kept(session, result):
    assert "state_lost" not in result
    after = ok(session.run("echo $kept" if session.language == "bash" else "kept"))
    assert after.get("value", after["stdout"].strip()) == "41"
    assert "state_lost" not in after


@pytest.fixture
def session(request, language):
    return request.getfixturevalue(language)


def by_language(**rows):
    return [
        (language, *row) if isinstance(row, tuple) else (language, row)
        for language, listed in rows.items()
        for row in listed
    ]


@pytest.mark.parametrize(
    ("language", "turns", "value"),
    by_language(
        python=[
            (["x = 1", "x + 1"], "2"),
            (["'a'"], "'a'"),
            (["kept;"], None),
            ([""], None),
            (["6 * 7", "_ + 1"], "43"),
            (["await asyncio.sleep(0.01, 7)"], "7"),
            (["asyncio.run(asyncio.sleep(0, 8))"], "8"),
            (
                ["t = asyncio.create_task(asyncio.sleep(0, 9)); await asyncio.sleep(0)", "await t"],
                "9",
            ),
            (
                [
                    "def half(a): return a / 2",
                    "import multiprocessing as m\nwith m.Pool(2) as p: r = p.map(half, [1, 2])\nr",
                ],
                "[0.5, 1.0]",
            ),
            (["os.fork() and os.wait() and None", "kept"], "41"),
            (["open('late.py', 'w').write('z = 1')", "import late; late.z"], "1"),
            (["sys.stdout.close()", "print(1) or sys.stdout.closed"], "False"),
        ],
        javascript=[
            (["const x = 1", "let x = x + 1; x"], "2"),
            (["class A {}", "class A { m() { return 1 } }\nnew A().m()"], "1"),
            (
                [
                    "function a() { return b() } function b() { return 1 }",
                    "function b() { return 2 } a()",
                ],
                "2",
            ),
            (
                [
                    "for (var i = 0; i < 3; i++) { var {q, r: [s = 2]} = {q: i, r: []} }",
                    "[i, q, s]",
                ],
                "[ 3, 2, 2 ]",
            ),
            (["{a: 1}"], "{ a: 1 }"),
            (["1 // note"], "1"),
            (["// note"], None),
            (["await new Promise(r => setTimeout(r, 1, 7))"], "7"),
            (
                ["import * as p from 'node:path'", "[p.sep, (await import('os')).EOL]"],
                r"[ '/', '\n' ]",
            ),
            (["export const e = 1; export default function g() { return 2 }", "e + g()"], "3"),
            (["const URL = 'u'", "[URL, typeof globalThis.URL]"], "[ 'u', 'function' ]"),
            (
                [
                    "setTimeout(() => { throw new Error('old') }, 50); 0",
                    "await new Promise(r => setTimeout(r, 99, 1))",
                ],
                "1",
            ),
        ],
        typescript=[
            (["interface I { a: number }\nenum E { A, B }\nconst v: I = {a: 1}", "v.a + E.B"], "2"),
            (["const w: number = 1", "const w: string = 'a'; await w"], "'a'"),
            (
                [
                    "require('fs').writeFileSync('u.ts', 'export const u: number = 7')",
                    "import {u} from './u'\nu",
                ],
                "7",
            ),
        ],
    ),
)
def test_the_last_expression_is_the_value(session, turns, value):
    assert [session.value(turn) for turn in turns][-1] == value


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_a_long_value_is_cut_between_characters(session):
    value = session.value(
        "'é' * 99999" if session.language == "python" else "Symbol('é'.repeat(99999))"
    )

    assert value.endswith("é...")
    assert 65530 < len(value.encode()) <= 65536


@pytest.mark.parametrize(
    ("language", "code", "exit_code"),
    by_language(
        python=[
            ("exit(3)", 3),
            ("sys.exit('no')", 1),
            ("sys.exit()", 0),
            ("await asyncio.sleep(0)\nexit(4)", 4),
            ("def (", 1),
            ("return 1", 1),
            ("input()", 1),
            ("def r(): r()\nr()", 1),
            ("class Shy:\n def __repr__(self): 1 / 0\nShy()", 1),
        ],
        javascript=[
            ("try { process.exit(3) } finally { console.log('no') }", 3),
            ("await new Promise(() => setTimeout(() => process.exit(5), 1))", 5),
            ("process.exitCode = 6", 6),
            ("let (", 1),
            ("throw 5", 1),
            ("Promise.reject(new Error('unhandled')); 1", 1),
            ("function r() { r() } r()", 1),
            ("fs.readFileSync(0, 'utf8')", 0),
        ],
        typescript=[("let a: =", 1), ("process.exit(2)", 2)],
        bash=[
            ("f() { for i in 1 2; do exit 3; echo no; done; }; f; echo no", 3),
            ("false; exit", 1),
            ("exit 256", 0),
            ("eval 'exit 7; echo no'; echo no", 7),
            ("builtin exit 9", 9),
            ("if (", 2),
            ("read line", 1),
            ("echo ${unset?}; echo no", 1),
            ("break", 0),
        ],
    ),
)
def test_an_exit_or_an_error_ends_only_the_turn(session, code, exit_code):
    result = session.run(code)

    assert (result["exit_code"], result["stdout"]) == (exit_code, "")
    assert_state_is_kept(session, result)


@pytest.mark.parametrize(
    ("language", "code"),
    by_language(
        python=[
            "while True: pass",
            "await asyncio.sleep(99)",
            "while True:\n try: time.sleep(9)\n except: pass",
            "os.system('sleep 99')",
            "class Slow:\n def __str__(self):\n  while True: pass\nresult = Slow()",
        ],
        javascript=[
            "for (;;);",
            "await new Promise(() => {})",
            "for (;;) await 1",
            "await new Promise(() => setTimeout(() => { for (;;); }))",
            "await fs.promises.stat('.'); for (;;) try { for (;;); } catch {}",
            "require('child_process').execSync('sleep 99')",
            "/(a+)+b/.test('a'.repeat(50))",
        ],
        bash=[
            "while :; do :; done; echo no",
            "w() { while :; do sleep 1; done; }; until w; do w; done",
            "sleep 99 & wait; echo no",
            "mkfifo pipe; read line <>pipe; echo no",
        ],
    ),
)
def test_a_timeout_interrupts_the_turn_and_keeps_the_variables(session, code):
    result = session.run(code, limits=SHORT)

    assert (result["status"], result["exit_code"], result["stdout"]) == ("timeout", 124, "")
    assert_state_is_kept(session, result)


@pytest.mark.parametrize(
    ("language", "earlier", "code", "kind"),
    [
        ("python", "def fail():\n    return None.a", "x = 1\n\nfail()", "AttributeError"),
        ("javascript", "function fail() {\n  return null.a\n}", "1;\n\nfail()", "TypeError"),
        (
            "typescript",
            "type T = 1\nconst fail = () => (null as any).a",
            "type U = 1\n\nfail()",
            "TypeError",
        ),
    ],
)
def test_a_traceback_shows_the_turns_and_not_the_kernel(session, earlier, code, kind):
    ok(session.run(earlier))

    result = session.run(code)

    assert (result["exception"]["type"], result["exception"]["line"]) == (kind, 3)
    assert earlier.splitlines()[1].strip() in result["stderr"]
    assert ".sandq" not in result["stderr"]


@pytest.mark.parametrize("language", ["python", "javascript", "typescript"])
def test_data_is_this_turns_only(session):
    turns = ["result = 5", "1", "result = 5"]

    assert [ok(session.run(turn)).get("data") for turn in turns] == [5, None, 5]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print(sys.stdin.readline().strip(), INPUT_DATA or 'null')"),
        ("javascript", "console.log(fs.readFileSync(0, 'utf8').split('\\n')[0], INPUT_DATA)"),
        ("bash", 'read line; echo "$line $(cat "$SANDQ_INPUT")"'),
    ],
)
def test_each_turn_has_its_own_stdin_and_input(session, code):
    assert session.run(code, stdin="a\nunread\n", input=7)["stdout"] == "a 7\n"
    assert session.run(code)["stdout"] == " null\n"


def test_figures_come_back_once(python):
    drawn = python.run("import matplotlib.pyplot as p\np.plot([1]); p.show(); p.plot([2]);")

    assert [content(file)[1:4] for file in ok(drawn)["files"]] == [b"PNG", b"PNG"]
    assert python.run("1")["files"] == []


def test_the_shell_keeps_its_state_even_when_bash_itself_exits(bash):
    bash.bash(
        "mkdir d; cd d; export A=1; declare -A m=([k]=v); g() { echo fn; }; alias l='echo al'"
    )
    assert bash.run("set -u; echo $nothing")["status"] == "error"

    printed = bash.bash("set +u; echo $PWD $(printenv A) ${m[k]} $(g); l; cd ..")

    assert printed == "/sandbox/d 1 v fn\nal\n"


def test_set_e_ends_the_turn_and_stays_on(bash):
    assert bash.run("set -e; false; echo no")["stdout"] == ""
    assert bash.run("false; echo no")["stdout"] == ""
    assert bash.bash("set +e; false; echo yes") == "yes\n"


@pytest.mark.parametrize("language", ["python", "javascript", "typescript"])
def test_bash_turns_share_the_files_and_keep_their_own_state(session):
    session.bash("mkdir -p from; cd from; name=shell; echo -n $name >file")

    assert session.bash("echo $PWD $name") == "/sandbox/from shell\n"
    assert session.read("from/file") == b"shell"
    assert session.value("kept") == "41"


def test_a_background_process_outlives_turns_and_timeouts(python):
    chatter = "while :; do head -c 99999 /dev/zero >&2; echo >>ticks; sleep 0.05; done"
    python.value(f"import subprocess; child = subprocess.Popen({chatter!r}, shell=True)")
    assert python.run("time.sleep(99)", limits=SHORT)["status"] == "timeout"

    assert python.value("child.poll()") is None
    python.value("child.kill(); child.wait()")


def test_a_turn_that_fills_the_folder_for_reports_does_not_block_the_next(python):
    assert python.run("head -c 99M /dev/zero >$SANDQ_RESULT", language="bash")["status"] == "error"

    python.run("#" * 99999)

    assert python.value("#" * 99999 + "\nkept") == "41"


def test_a_shell_that_cannot_start_for_want_of_pids_costs_the_session_nothing(sandq):
    fill = """import os, signal
children = []
try:
    while pid := os.fork():
        children.append(pid)
    signal.pause()
except OSError:
    pass"""
    with closing(Session(sandq.client()).open(limits={"pids": 8})) as session:
        session.value(fill)

        refusals = [refusal(session.run("true", language="bash")) for _ in range(2)]

        assert refusals == [("invalid", "turn_refused")] * 2
        session.value("for pid in children: os.kill(pid, 9); os.waitpid(pid, 0)")
        assert ok(session.run("echo ran", language="bash"))["stdout"] == "ran\n"
