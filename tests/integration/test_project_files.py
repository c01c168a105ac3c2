"""A program among a project's files: its name, and the files that it deletes."""

import pytest

from harness import Deployment


def test_a_renamed_program_is_named_so_in_its_traceback(sandq: Deployment) -> None:
    files = [{"path": "main.py", "content": "N = 0"}]
    result = sandq.run("python", "import main\n1 / main.N", code_file="check.py", files=files)
    assert (result["exception"]["type"], result["exception"]["line"]) == ("ZeroDivisionError", 2)
    assert 'File "/sandbox/check.py", line 2' in result["stderr"]


@pytest.mark.parametrize("name", ["a.js", "a", "a b.py", "$(id).py", "../a.py", "-c.py", ""])
def test_a_programs_name_must_be_plain(sandq: Deployment, name: str) -> None:
    result = sandq.run("python", "", code_file=name)
    assert result["status"] == "invalid"
    assert result["error"]["message"].startswith("code_file: ")


def test_a_result_names_the_files_that_are_gone(sandq: Deployment) -> None:
    files = [{"path": path, "content": ""} for path in ("gone", "kept", "old/moved", "folder")]
    result = sandq.run("bash", "rm gone folder; mkdir folder; mv old new", files=files)
    assert result["deleted"] == ["folder", "gone", "old/moved"]
    assert [file["path"] for file in result["files"]] == ["new/moved"]
    assert "deleted" not in sandq.run("bash", "", files=files)


def test_a_write_deletes_only_files_that_it_may_reach(sandq: Deployment) -> None:
    session = {"session": "deleting"}

    def delete(*paths: str) -> dict:
        files = [{"path": path, "delete": True} for path in paths]
        return sandq.call(session | {"op": "session.write", "files": files})

    sandq.call(session | {"op": "session.open", "language": "bash"})
    sandq.call(session | {"code": "mkdir d; touch a d/b; ln -s /run/sandq link"})

    assert delete("a", "d/b", "d", "absent", "absent/too")["status"] == "ok"
    assert delete("link/c")["error"]["code"] == "file_refused"

    after = sandq.call(session | {"code": "echo * d/*"})
    sandq.call(session | {"op": "session.close"})
    assert (after["stdout"], after.get("deleted")) == ("d link d/*\n", None)


def test_later_blocks_see_deletions_and_a_file_with_the_programs_name(sandq: Deployment) -> None:
    blocks = [
        ("bash", "echo 'N = 42' > main.py; touch gone"),
        ("bash", "rm gone"),
        ("python", "import main, os; print(main.N, os.path.exists('gone'))"),
    ]
    text = "".join(f"```{tag}\n{code}\n```\n" for tag, code in blocks)
    assert sandq.cli("run", "--markdown", "-", input=text).stdout == "42 False\n"
