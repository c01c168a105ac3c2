"""Projects as people lay them out: search paths, src/ folders, bytecode and optional packages."""

from contextlib import closing

import pytest

from harness import Deployment
from harness.registry import Registry, unique
from harness.sessions import Session, ok, refusal, start_worker

TOOL = "def main():\n    import own\n    print(own.NAME)"
CHILD = """import subprocess, sys
for command in ["tool"], [sys.executable, "-c", "import tool; tool.main()"]:
    subprocess.run(command, env={"PYTHONPATH": "src", "PATH": "/deps/bin"}, check=True)
"""
OWN = {"src/own.py": "NAME = 'own'"}


@pytest.fixture(scope="module")
def registry():
    with closing(Registry()) as loopback:
        files = {"tool.py": TOOL, "own.py": "NAME = 'installed'"}
        loopback.add_wheel("tool", files=files, scripts="tool = tool:main")
        loopback.add_npm("tool")
        yield loopback


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory, registry):
    config = 'installers = { pip = { more_packages = ["calc"]; }; };'
    with closing(Deployment(_services, tmp_path_factory.mktemp("projects"))) as deployment:
        start_worker(deployment, config, **registry.settings())
        yield deployment


@pytest.fixture
def session(local):
    with closing(Session(local.client())) as fresh:
        yield fresh


def as_files(contents):
    return [{"path": path, "content": content} for path, content in contents.items()]


def test_a_jobs_pythonpath_comes_before_its_packages_and_keeps_them(local):
    code = f"import tool; tool.main(); print(flush=True)\n{CHILD}"
    fields = {"files": as_files(OWN), "env": {"PYTHONPATH": "src"}, "dependencies": ["tool"]}

    assert ok(local.run("python", code, **fields))["stdout"] == "own\n\nown\nown\n"


def test_a_bash_turns_pythonpath_keeps_the_packages(session):
    session.open(files=as_files(OWN), dependencies=["tool"])

    assert session.bash("tool; PYTHONPATH=src tool") == "installed\nown\n"
    assert session.bash("export PYTHONPATH=src; python -c 'import tool; tool.main()'") == "own\n"
    assert session.bash("/usr/bin/python3 -c 'import tool; tool.main()'") == "own\n"


@pytest.mark.slow
def test_a_jobs_node_path_keeps_its_packages(local):
    code = "console.log(require('tool').version, require('own'))"
    files = as_files({"lib/own.js": "module.exports = 'own'"})
    fields = {"files": files, "env": {"NODE_PATH": "lib"}, "dependencies": ["tool"]}

    assert ok(local.run("javascript", code, **fields))["stdout"] == "1.0.0 own\n"


@pytest.mark.parametrize("home", ["src/", "repo/src/", "repo/"])
@pytest.mark.parametrize("name", ["calc", "unlisted"])
def test_a_projects_own_package_is_neither_missing_nor_installed(local, home, name):
    tests = home.removesuffix("src/") + "tests/test_a.py"
    files = {f"{home}{name}/__init__.py": "X = 1", tests: f"from {name} import X"}

    result = ok(local.run("python", "", files=as_files(files)))

    assert (result.get("findings", []), result.get("dependencies")) == ([], None)


def test_a_sessions_own_bytecode_does_not_get_its_turns_rejected(session):
    session.open(policy="enforce", files=as_files({"util.py": "X = 1", "a/b.py": "Y = 2"}))
    session.value("import util, a.b")

    assert session.value("util.X + a.b.Y") == "3"


def test_bytecode_that_differs_from_its_source_does_not_run_under_enforce(session):
    session.open(files=as_files({"util.py": "X = 'bytecode'"}))
    session.bash("python -m compileall -q --invalidation-mode unchecked-hash util.py")
    ok(session.write("util.py", b"X = 'source'"))

    assert session.value("import util; util.X", policy="enforce") == "'source'"
    ok(session.write("alone.pyc", b""))
    assert refusal(session.run("1", policy="enforce")) == ("rejected", "policy_violation")


def test_reading_the_working_folder_says_that_it_is_one(session):
    assert "is a folder" in session.open().step("read", paths=["."])["error"]["message"]


@pytest.mark.parametrize(
    ("language", "pin", "code"),
    [
        ("python", "{}=={}", "import {0}; {0}.__version__"),
        pytest.param("javascript", "{}@{}", "require('{0}').version", marks=pytest.mark.slow),
        pytest.param(
            "javascript", "{}@{}", "import all from '{0}'; all.version", marks=pytest.mark.slow
        ),
    ],
)
def test_a_turn_loads_the_version_that_it_names(session, registry, language, pin, code):
    name, versions = unique("moving"), ["1.0.0", "2.0.0"]
    session.open(language)
    for version in versions:
        registry.add_npm(registry.add_wheel(name, version), version)

    seen = [session.value(code.format(name), dependencies=[pin.format(name, v)]) for v in versions]

    assert seen == [repr(version) for version in versions]


LIMITS = {"memory_mb": 1024, "timeout_ms": 60_000}
ROUND_TRIPS = [
    "df.to_parquet('a'); back = pd.read_parquet('a')",
    "df.to_feather('a'); back = pd.read_feather('a')",
    "df.to_orc('a'); back = pd.read_orc('a')",
    "df.to_csv('a', index=False); back = pd.read_csv('a', engine='pyarrow')",
    "back = df.astype({'s': 'string[pyarrow]', 'n': 'int64[pyarrow]'}); back.s.str.upper()",
    "back = df.convert_dtypes(dtype_backend='pyarrow'); back.n += 0; back.n.sum()",
    "df.to_excel('a.xlsx'); back = pd.read_excel('a.xlsx')",
    "df.to_excel('a.ods'); back = pd.read_excel('a.ods')",
    "df.to_excel('b.xlsx', engine='xlsxwriter'); back = pd.read_excel('b.xlsx', engine='calamine')",
    "df.to_xml('a.xml'); back = pd.read_xml('a.xml')",
    "df.to_html('a.html'); back = pd.read_html('a.html')[0]",
    "df.to_html('a.html'); back = pd.read_html('a.html', flavor='bs4')[0]",
    "df.to_hdf('a.h5', key='k'); back = pd.read_hdf('a.h5')",
    "df.to_csv('a.csv.zst'); back = pd.read_csv('a.csv.zst')",
    "df.to_sql('t', 'sqlite:///a.db'); back = pd.read_sql('t', 'sqlite:///a.db')",
    "df.to_markdown(); df.to_latex(); df.style.to_html(); back = df",
    "back = df.to_xarray().to_dataframe()",
]


@pytest.mark.slow
def test_pandas_finds_its_optional_packages_after_it_was_imported(deployment):
    start_worker(deployment)
    with closing(Session(deployment.client()).open(limits=LIMITS)) as session:
        session.value("import pandas as pd; df = pd.DataFrame({'n': [1, 2], 's': ['a', 'b']})")

        for code in ROUND_TRIPS:
            sent = session.send(code=f"{code}\nback.n.tolist(), back.s.tolist()")
            result = session.client.receive(sent, 600)
            assert result.get("value") == "([1, 2], ['a', 'b'])", result
            # PyTables gives this one whenever it stores a column of text.
            assert "Warning" not in result["stderr"].replace("PickleSecurityWarning", "")
