"""`cases`: one program, graded against many inputs."""

import pytest

DOUBLE = {
    "python": "print(2 * int(input()))",
    "javascript": "console.log(2 * require('fs').readFileSync(0, 'utf8'))",
    "typescript": "const n: number = +require('fs').readFileSync(0, 'utf8'); console.log(2 * n)",
    "bash": "read -r n; echo $((2 * n))",
}
# Each case brings its own program.
OBEY = 'eval "$(cat)"'


def cases(*pairs: tuple[str, str]) -> list[dict]:
    return [{"stdin": stdin, "expected_stdout": expected} for stdin, expected in pairs]


def verdicts(result: dict) -> list[tuple[str, bool]]:
    return [(case["status"], case["passed"]) for case in result["cases"]]


@pytest.mark.parametrize("language", DOUBLE)
def test_every_case_passes(sandq, language):
    result = sandq.run(language, DOUBLE[language], cases=cases(("1\n", "2"), ("21\n", "42\n")))
    assert (result["status"], result["passed"]) == ("ok", True)
    assert verdicts(result) == [("ok", True)] * 2
    for case in result["cases"]:
        assert case["exit_code"] == 0
        assert case["usage"]["memory_peak_kb"] > 0
        assert "stdout" not in case


def test_a_wrong_answer_is_shown_and_is_no_error(sandq):
    result = sandq.run("python", DOUBLE["python"], cases=cases(("1", "3"), ("2", "4")))
    assert (result["status"], result["passed"]) == ("ok", False)
    assert verdicts(result) == [("ok", False), ("ok", True)]
    assert result["cases"][0]["stdout"] == "2\n"


def test_only_white_space_at_ends_is_forgiven(sandq):
    printed = {"a \t\r\nb\n\n\n": True, "a\nb": True, " a\nb": False, "a\n\nb": False, "a": False}
    result = sandq.run("bash", "cat", cases=cases(*((text, "a\nb\n") for text in printed)))
    assert [case["passed"] for case in result["cases"]] == list(printed.values())


def test_output_is_compared_uncut(sandq):
    text = "line\n" * 50_000
    wrong_in_the_middle = text[:125_000] + "X" + text[125_001:]
    both = cases((text, text), (wrong_in_the_middle, text))
    result = sandq.run("bash", "cat", cases=both, limits={"output_bytes": 1000})
    assert verdicts(result) == [("ok", True), ("ok", False)]
    assert result["cases"][1]["truncated"] == ["stdout"]


def test_the_status_is_that_of_the_first_case_that_is_not_ok(sandq):
    programs = cases(("echo no", "a"), ("echo a; exit 3", "a"), ("kill -9 $$", ""), ("echo a", "a"))
    result = sandq.run("bash", OBEY, cases=programs)
    assert (result["status"], result["exit_code"], result["passed"]) == ("error", 3, False)
    assert verdicts(result) == [("ok", False), ("error", False), ("error", False), ("ok", True)]


def test_stop_on_failure_leaves_the_later_cases_out(sandq):
    programs = cases(("echo a", "a"), ("echo b", "a"), ("echo a", "a"))
    result = sandq.run("bash", OBEY, cases=programs, stop_on_failure=True)
    assert (result["passed"], verdicts(result)) == (False, [("ok", True), ("ok", False)])


def test_with_no_expected_stdout_a_case_need_only_exit_0(sandq):
    result = sandq.run("bash", "cat", cases=[{"stdin": "shown"}])
    assert (result["passed"], result["cases"][0]["stdout"]) == (True, "shown")


def test_each_case_starts_clean(sandq):
    code = "cat given; ls . /tmp; pgrep -c sleep; echo x >given; touch made /tmp/made; sleep 99 &"
    expected = "first\n.:\ngiven\nmain.sh\n\n/tmp:\n0\n"
    files = [{"path": "given", "content": "first\n"}]
    result = sandq.run("bash", code, files=files, cases=cases(*[("", expected)] * 3))
    assert result["passed"], result


def test_each_case_has_its_own_clock(sandq):
    programs = cases(("sleep 99", ""), ("echo a", "a"))
    result = sandq.run("bash", OBEY, cases=programs, limits={"timeout_ms": 2000})
    assert (result["status"], result["exit_code"]) == ("timeout", 124)
    assert verdicts(result) == [("timeout", False), ("ok", True)]


def test_the_total_clock_bounds_them_all(sandq):
    programs = cases(*[("sleep 99", "")] * 50)
    result = sandq.run("bash", OBEY, cases=programs, limits={"total_timeout_ms": 300})
    assert (result["status"], result["error"]["code"]) == ("timeout", "total_timeout")
    assert (result["passed"], verdicts(result)) == (False, [("timeout", False)])


def test_a_case_that_runs_out_of_memory_spares_the_next(sandq):
    programs = cases(("hog=$(yes)", ""), ("echo a", "a"))
    result = sandq.run("bash", OBEY, cases=programs, limits={"memory_mb": 32})
    assert verdicts(result) == [("memory_limit", False), ("ok", True)]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"code": "let x: = 1"}, "compile_error"),
        ({"code": "", "deadline": "2001-01-01T00:00:00Z"}, "expired"),
        ({"code": 1}, "invalid"),
    ],
)
def test_a_job_that_never_ran_has_not_passed(sandq, fields, status):
    result = sandq.call({"language": "typescript", "cases": cases(("", "")), **fields})
    assert (result["status"], result["passed"], result["cases"]) == (status, False, [])


def test_the_expected_output_is_nowhere_in_the_sandbox(sandq):
    code = "{ env; cat; grep -rsh '' /sandbox /tmp ~ $SANDQ_INPUT; } | grep -o 'the-[a-z]*-text'"
    result = sandq.run("bash", code, cases=cases(("the-given-text", "the-expected-text")))
    assert result["cases"][0]["stdout"] == "the-given-text\n"


@pytest.mark.parametrize(
    ("language", "code", "fields"),
    [
        ("python", "import os; print(os.read(0, os.fstat(0).st_size).decode())", {}),
        ("python", "import sys; sys.stdin.read(); sys.stdin.seek(0); print(sys.stdin.read())", {}),
        ("python", "import os; print(os.pread(0, 9, 0).decode())", {"env": {"TZ": "UTC"}}),
        ("javascript", "console.log(fs.fstatSync(0).isFile() && `${fs.readFileSync(0)}`)", {}),
        ("javascript", "process.stdin.pipe(process.stdout)", {}),
        ("javascript", "require('child_process').execSync('cat', { stdio: 'inherit' })", {}),
        ("bash", "[ -f /dev/stdin ] && cat /dev/stdin", {}),
    ],
)
def test_stdin_is_a_regular_file(sandq, language, code, fields):
    cases = [{"stdin": text, "expected_stdout": text} for text in ("first", "", "third")]
    if language == "javascript":
        code = "const fs = require('fs');\n" + code

    assert sandq.run(language, code, cases=cases, **fields)["passed"]
