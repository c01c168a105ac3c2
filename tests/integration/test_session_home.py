"""A session's `home`, which is both its working folder and its home folder; and the workspace."""

from contextlib import closing

import pytest

from audited import outcomes, replay
from harness.sessions import Session, ok, refusal
from harness.snapshots import fork, snapshot

HOME = "/home/user"
WORKSPACE = "sandq.local/workspace"


@pytest.fixture(scope="module")
def python(sandq):
    with closing(Session(sandq.client()).open(image=WORKSPACE, home=HOME)) as session:
        yield session


def paths(result: dict) -> list[str]:
    return [file["path"] for file in ok(result)["files"]]


def test_turns_and_processes_work_in_the_home_folder(python):
    assert python.value("import os; os.getcwd(), os.path.expanduser('~')") == repr((HOME, HOME))
    assert (
        python.bash("pwd -P; echo ~; ls -d /sandbox 2>&-; node -p 'process.cwd()'").split()
        == [HOME] * 3
    )
    python.bash("mkdir -p below; git init -q . && git status -s >/dev/null && rm -rf .git")
    for fields, folder in [({}, HOME), ({"cwd": "below"}, f"{HOME}/below")]:
        name = {"session": python.name, "process": f"p{len(fields)}"}
        ok(python.client.call({"op": "process.start", "command": "pwd -P", **name, **fields}))
        read = python.client.call({"op": "process.read", "wait_ms": 20_000, **name})
        assert read["stdout"] == f"{folder}\n"


@pytest.mark.parametrize("folder", [f"{HOME}/tree", "~/tree", "tree", "/sandbox/tree"])
def test_each_spelling_of_a_path_names_the_same_file(python, folder):
    for name in "ab":
        ok(python.write(f"{folder}/{name}", folder.encode()))

    assert python.bash(f"cat {HOME}/tree/a") == folder
    assert paths(python.step("list", path=folder)) == ["tree/a", "tree/b"]
    assert paths(python.step("list", path=folder, after="tree/a")) == ["tree/b"]
    assert python.step("remove", path=HOME, recursive=True)["error"]["reason"] == "denied"


def test_a_turn_lists_its_own_files_and_no_cache(python):
    code = "import matplotlib.pyplot as p; p.plot([1]); p.savefig('/home/user/plot.png')"
    assert paths(python.run(code, limits={"timeout_ms": 60_000})) == ["plot.png"]


def test_an_own_module_is_imported_though_a_package_has_its_name(python):
    ok(python.write(f"{HOME}/humanize.py", b"mine = True"))
    result = ok(python.run("import humanize; humanize.mine"))
    assert (result["value"], result.get("dependencies")) == ("True", None)


def test_further_interpreters_work_in_it(python):
    python.bash("mkdir -p inner")
    start = {"op": "interpreter.start", "session": python.name, "language": "javascript"}
    ok(python.client.call(start | {"interpreter": "inner", "cwd": "inner"}))

    assert python.value("process.cwd()", language="javascript") == f"'{HOME}'"
    assert python.value("process.cwd()", interpreter="inner") == f"'{HOME}/inner'"
    listed = ok(python.client.call({"op": "interpreter.list", "session": python.name}))
    assert {each["cwd"] for each in listed["interpreters"]} == {HOME, f"{HOME}/inner"}


def test_the_policy_allows_the_folder_and_inspects_its_sources(sandq):
    with closing(Session(sandq.client()).open(home=HOME, policy="enforce")) as session:
        ok(session.run("open('/home/user/a.txt', 'w').close()"))
        assert refusal(session.run("open('/home/username/a.txt')"))[1] == "policy_violation"
        ok(session.write("~/bad.py", b"open('/etc/shadow')"))
        assert refusal(session.run("import bad"))[1] == "policy_violation"


def test_javascript_finds_its_modules_and_names_the_line_of_an_error(sandq):
    files = [{"path": f"{HOME}/lib.js", "content": "exports.n = 42"}]
    session = Session(sandq.client()).open("javascript", image=WORKSPACE, home=HOME, files=files)
    with closing(session):
        value = session.value("[process.cwd(), __dirname, require('./lib.js').n].join()")
        assert value == f"'{HOME},{HOME},42'"
        assert session.run("\nnull.a")["exception"]["line"] == 2


def test_a_fork_a_wake_and_a_replay_keep_it(sandq):
    files = [{"path": "~/own.py", "content": "class A: n = 7"}]
    check = "a.n, os.getcwd(), open('/home/user/own.py').read(5)"
    with closing(Session(sandq.client()).open(home=HOME, files=files)) as session:
        ok(session.run("import os, own; a = own.A()"))
        with closing(fork(session.client, snapshot(session))) as child:
            assert child.value(check) == repr((7, HOME, "class"))
            assert child.read("~/own.py") == b"class A: n = 7"
        ok(session.step("pause"))
        assert session.read("~/own.py") == b"class A: n = 7"
        assert session.value(check) == repr((7, HOME, "class"))
    assert set(outcomes(replay(sandq, "--session", session.name))) == {"same"}


def test_a_spare_of_one_home_serves_no_other(sandq):
    for home in [HOME, HOME, "/home/ada", None]:
        with closing(Session(sandq.client()).open("bash", home=home)) as session:
            assert session.bash("pwd -P; echo ~").split() == [
                home or "/sandbox",
                home or "/home/sandbox",
            ]


@pytest.mark.parametrize(
    "home", ["", "/home/", "/etc", "/home/a/b", "/home/..", "/home/sandbox", "/home/" + "a" * 33, 1]
)
def test_another_form_is_refused(sandq, home):
    result = Session(sandq.client()).step("open", language="bash", home=home)
    assert result["status"] == "invalid"
    assert result["error"]["message"].startswith("home: ")


def test_the_workspace_knows_the_version_of_each_language_and_has_its_tools(sandq):
    for language in "python", "typescript":
        own, combined = (ok(sandq.run(language, "1", image=name)) for name in (None, WORKSPACE))
        assert own["version"] == combined["version"]
    listing = "import os; print(*os.listdir('/.sandq-tools'))"
    tools = sandq.run("python", listing, image=WORKSPACE)["stdout"].split()
    assert {"acorn.js", "python-session"} <= set(tools)
