"""A program means the same however its lines end."""

import hashlib
from contextlib import closing

import pytest

from harness.sessions import Session, ok, refusal

PROGRAMS = {
    "bash": "#!/bin/bash\n# Don't stop here.\necho 1\ncat <<END\n2\nEND",
    "python": "# Don't stop here.\nprint(1)\nprint('''2''')",
    "javascript": "// Don't stop here.\nconsole.log(1)\nconsole.log(`2`)",
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_every_line_end_gives_the_same_result(sandq, language):
    for line_end, last in [("\r", "\r"), ("\r", ""), ("\r", "\n"), ("\r\r\n", "\r\r\n")]:
        result = sandq.run(language, PROGRAMS[language].replace("\n", line_end) + last)
        assert (result["status"], result["stdout"], result["stderr"]) == ("ok", "1\n2\n", "")


def test_a_cr_in_a_string_stays(sandq):
    assert sandq.run("bash", "echo 1\necho 'a\rb'\n")["stdout"] == "1\na\rb\n"
    assert sandq.run("bash", "tr -d '\r'", stdin="a\r\n")["stdout"] == "a\n"


def test_bash_with_mixed_line_ends_is_refused_in_jobs_and_turns(sandq):
    mixed = "echo 1\necho 2\recho 3\n"
    with closing(Session(sandq.client()).open("bash")) as session:
        assert session.run("echo 1\recho 2\r")["stdout"] == "1\n2\n"
        for result in (sandq.run("bash", mixed), session.run(mixed)):
            assert refusal(result) == ("invalid", "invalid_job")
            assert "line 2 has a lone CR" in result["error"]["message"]


@pytest.mark.parametrize("start", ["echo $((1<<2))", "cat <<E\na\rb\nE", "echo 'a\\'"])
def test_a_lone_cr_is_refused_after_a_shift_a_here_document_or_a_backslash(sandq, start):
    ok(sandq.run("bash", f"{start}\necho a\n"))
    assert refusal(sandq.run("bash", f"{start}\necho a\recho b\n")) == ("invalid", "invalid_job")


def test_the_policy_sees_the_lines_that_run_and_the_audit_what_was_sent(sandq):
    code = "# harmless\reval true\r"

    result = sandq.run("bash", code, policy="enforce")

    assert (result["status"], result["findings"][0]["line"]) == ("rejected", 2)
    hashes = sandq.sql("SELECT code_hash FROM code_executions WHERE id = %s", [result["id"]])
    assert hashes == [(hashlib.sha256(code.encode()).hexdigest(),)]
