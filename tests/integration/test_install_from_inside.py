"""pip, npm and imports that ask for packages while a session or a job runs."""

import json
import time
from contextlib import closing

import pytest

from audited import outcomes, replay
from harness import Deployment, wait_until
from harness.engine import docker
from harness.fleet import PATIENCE
from harness.registry import Registry
from harness.sessions import Session, ok, start_worker

WHEELS = ["first_one", "second", "third", "fourth", "inner", "moving", "held", "paused", "late"]
CONFIG = f"""installers = {{
    pip = {{ more_packages = {json.dumps([*WHEELS, "absent", "forbidden"])}; deny = ["forbid*"]; }};
    npm = {{ more_packages = ["classic", "modern", "tool", "inner"]; }};
    mirror = {{ syntax = "pip"; argv = ["false"]; mount = "/deps"; }};
}};
languages = {{ mirrored = {{
    image = "sandq.local/python"; file = "main.py"; launcher = "python"; optional = true;
    inspector = "python"; installer = "mirror"; kernel = ["python3", "/.sandq/python/session.py"];
}}; }};"""
OPTIONAL_IMPORT = "try:\n    import inner\nexcept ImportError:\n    inner = None\n"


@pytest.fixture(scope="module")
def registry():
    with closing(Registry()) as loopback:
        for name in [*WHEELS, "unlisted", "forbidden"]:
            loopback.add_wheel(name)
        loopback.add_wheel("moving", "2.0")
        loopback.add_wheel("third", files={"third.py": OPTIONAL_IMPORT})
        files = {"second.py": "def main(): print('ran')"}
        loopback.add_wheel("second", files=files, scripts="second = second:main")
        loopback.add_npm("inner")
        loopback.add_npm("classic", files={"index.js": "try { require('inner') } catch {}"})
        files = {"main.js": "export default 'modern';"}
        loopback.add_npm("modern", files=files, type="module", exports="./main.js")
        loopback.add_npm("tool", files={"run": "#!/bin/sh\necho ran"}, bin={"tool": "run"})
        yield loopback


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory, registry):
    with closing(Deployment(_services, tmp_path_factory.mktemp("inside"))) as deployment:
        start_worker(deployment, CONFIG, **registry.settings())
        yield deployment


@pytest.fixture
def session(local):
    with closing(Session(local.client())) as fresh:
        yield fresh


def as_files(**contents):
    return [{"path": name.replace("_", "."), "content": text} for name, text in contents.items()]


def failure(session, command, **fields):
    result = session.run(command, language="bash", **fields)
    assert (result["status"], result["exit_code"] > 0) == ("error", True), result
    assert "dependencies" not in result, result
    return result["stderr"]


def test_pip_installs_for_the_running_interpreter_and_is_audited(local, session):
    requirements = (
        "\ufeff# Pins.\r\nsecond==1.0  # why\r\nunlisted ; os_name == 'nt'\r\nnumpy>=1\r\n"
    )
    code = """import subprocess, sys
flags = "-qU --user --no-cache-dir --break-system-packages -r needs.txt pip First.One".split()
subprocess.run([sys.executable, "-m", "pip", "install", *flags], check=True)
subprocess.run("second")
__import__("importlib.util").util.find_spec("first_one").origin"""

    result = ok(session.open().run(code, files=as_files(needs_txt=requirements), id="pip"))

    resolved = ["first-one==1.0", "second==1.0"]
    assert (result["stdout"], result["value"]) == ("ran\n", "'/deps/site/first_one.py'")
    assert result["dependencies"] == {"resolved": resolved, "cache": "miss"}
    audited = local.sql("SELECT result FROM code_executions WHERE id = 'pip'")[0].result
    assert json.loads(bytes(audited))["dependencies"]["resolved"] == resolved
    listing = session.bash("pip3 install second numpy; pip freeze")
    assert "Successfully installed second-1.0\n" in listing
    assert "\nfirst_one==1.0\n" in listing


def test_a_script_gets_its_own_imports_but_not_a_librarys(session):
    files = as_files(app_py="import helper", helper_py="import third; print(third.inner)")
    script = "python -m venv /tmp/own && PYTHONPATH=. /tmp/own/bin/python app.py"

    result = session.open().run(script, language="bash", files=files)

    assert ok(result)["stdout"] == "None\n"
    assert result["dependencies"]["resolved"] == ["third==1.0"]
    assert "No module named 'unlisted'" in failure(session, "python -c 'import unlisted'")


def test_other_installs_fail_with_the_way_out(session, registry):
    session.open()

    refused = session.run("pip install fourth unlisted", language="bash")

    assert refused["exit_code"] == 1
    assert "not unlisted. Name any other package in the `dependencies`" in refused["stderr"]
    assert "not unlisted" in refused["findings"][0]["message"]
    for command, reason in {
        "pip install forbidden": "the operator denies",
        "pip install fourth==1+hunter2": "release numbers",
        "pip install -i http://127.0.0.1:1 fourth": "option -i is not supported",
        "pip install -e .": "PYTHONPATH",
        "pip install git+https://example.invalid/a": "a URL or a path",
        "pip uninstall -y six": "`pip uninstall` is not supported",
        "npm install classic": "JavaScript session",
    }.items():
        assert reason in failure(session, command)
    for command, reason in ("pip install fourth", "auto_dep"), ("python -m fourth", "No module"):
        assert reason in failure(session, command, auto_dependencies=False)
    assert [registry.downloads[name] for name in ("unlisted", "forbidden")] == [0, 0]


def test_npm_installs_and_a_script_gets_its_imports(session):
    manifest = {"dependencies": {"classic": "^1.0.0"}, "devDependencies": {"tool": "1"}}
    files = as_files(package_json=json.dumps(manifest))
    code = """const printed = require('child_process').execSync('npm i --no-audit && tool');
const name = 'classic';
require(name) && `${printed}`"""

    assert "ran" in session.open("javascript").value(code, files=files)
    script = "node app.mjs && node -e 'require(`classic`)' && npm add -D modern && cat package.json"
    files = as_files(app_mjs="import m from 'modern';")
    result = ok(session.run(script, language="bash", files=files))

    assert result["dependencies"]["resolved"] == ["classic@1.0.0", "modern@1.0.0", "tool@1.0.0"]
    assert '"modern": "^1.0.0"' in result["stdout"]
    assert "`dependencies`" in failure(session, "npm install unlisted")
    assert "--registry is not supported" in failure(session, "npm i --registry=x inner")


def test_a_job_gets_what_it_spells_out_and_can_install_no_more(local):
    code = """import os, sys
print(os.system("pip install -q numpy 'pandas>=1' moving==1.0"))
print(os.system(f"{sys.executable} -m pip install unlisted") >> 8)"""

    result = local.run("python", code)

    assert ok(result)["stdout"] == "0\n1\n"
    assert result["dependencies"]["resolved"] == ["moving==1.0"]
    assert "Name these in its `dependencies`: unlisted" in result["stderr"]
    assert "Use a Python session" in local.run("bash", "pip install numpy")["stderr"]


@pytest.mark.slow
def test_versions_change_within_a_turn_and_stay_for_the_next(session):
    session.open()
    code = "import os; os.system('pip install moving==1.0'); import moving; moving.__version__"

    assert session.value(code) == "'1.0'"
    assert session.value("kept = moving; import moving; kept is moving") == "True"
    assert "moving-2.0" in session.bash("pip install --upgrade moving")
    assert session.value("import moving; moving.__version__") == "'2.0'"
    assert session.value("!pip install moving==1.0\nimport moving\nmoving.__version__") == "'1.0'"
    assert "no such package" in failure(session, "pip install absent")


@pytest.mark.slow
def test_the_wait_is_not_the_turns_time_but_its_work_is(session, registry):
    release = registry.hold("held")
    session.open()
    limits = {"timeout_ms": 3000}
    spin = "pip install held & while :; do :; done"
    assert session.run(spin, language="bash", limits=limits)["status"] == "timeout"

    sent = session.send(code="pip install -q held", language="bash", limits=limits)
    wait_until(lambda: registry.downloads["held"], PATIENCE)
    time.sleep(4)
    release.set()

    assert ok(session.client.receive(sent))["dependencies"]["resolved"] == ["held==1.0"]


@pytest.mark.slow
def test_a_cancel_and_a_close_do_not_wait_for_the_installer(session, registry):
    release = registry.hold("paused")
    sent = session.open().send(code="pip install paused", language="bash", id="paused")
    wait_until(lambda: registry.downloads["paused"], PATIENCE)

    session.client.broadcast({"op": "cancel", "id": "paused"})

    assert session.client.receive(sent)["status"] == "cancelled"
    assert (
        session.run("sleep 99", language="bash", limits={"timeout_ms": 200})["status"] == "timeout"
    )
    ok(session.step("close"))
    release.set()


@pytest.mark.slow
def test_a_process_installs_between_turns_and_the_next_result_says_so(session):
    command = "sleep 0.5; pip install second && second && python -c 'import late'"
    ok(
        session.client.receive(
            session.open().send(op="process.start", process="p", command=command)
        )
    )
    reads = [{"running": True}]

    while reads[-1]["running"]:
        sent = session.send(op="process.read", process="p", wait_ms=10_000)
        reads.append(ok(session.client.receive(sent)))

    assert reads[-1]["exit_code"] == 0, reads
    reported = [read["dependencies"]["resolved"] for read in reads if "dependencies" in read]
    assert reported[-1] == ["late==1.0", "second==1.0"]


@pytest.mark.slow
def test_a_turn_that_holds_most_of_the_memory_still_gets_an_installer(deployment, registry):
    start_worker(deployment, CONFIG, **registry.settings(SANDQ_POOL_MEMORY_MB=1000))
    session = Session(deployment.client()).open(limits={"memory_mb": 560})

    assert "fourth-1.0" in session.bash("pip install fourth")


@pytest.mark.slow
def test_a_fork_has_what_was_installed_from_inside(session):
    session.open().bash("pip install moving==1.0")
    ok(session.step("snapshot", snapshot=session.name))

    with closing(Session(session.client)) as fork:
        ok(fork.step("open", **{"from": session.name}))
        code = "import moving; moving.__version__"
        assert fork.value(code, auto_dependencies=False) == "'1.0'"
        assert "fourth-1.0" in fork.bash("pip install fourth")


@pytest.mark.slow
def test_the_workspace_installs_for_each_language_and_a_wake_and_a_replay_keep_that(local, session):
    session.open(image="sandq.local/workspace")
    result = ok(session.run("require('classic'); 0", language="javascript"))
    assert "classic@1.0.0" in result["dependencies"]["resolved"]
    result = ok(session.run("npm install tool && pip install second && tool", language="bash"))
    assert result["stdout"].endswith("ran\n")
    assert result["dependencies"]["resolved"] == ["second==1.0"]
    assert {"classic@1.0.0", "tool@1.0.0"} <= set(result["dependencies"]["others"])
    code = "import word from 'modern'; const kept: string = word"
    ok(session.run(code, language="typescript", dependencies=["modern"]))
    ok(session.step("pause"))

    assert session.value("kept", language="typescript") == "'modern'"
    assert session.bash("tool; second") == "ran\nran\n"
    assert set(outcomes(replay(local, "--session", session.name))) == {"same"}
    session.close()
    labels = [f"--filter=label=sandq.worker={session.worker}", "--filter=name=sandq-session-"]
    containers = set(docker("ps", "--all", "--format={{.Names}}", *labels).split())
    wait_until(
        lambda: (
            {name.split(".")[0] for name in docker("volume", "ls", "-q", *labels).split()}
            <= containers
        ),
        30,
        "the removal of its volumes",
    )


def test_a_language_whose_installer_the_session_lacks_is_told_so(session):
    session.open()
    refused = session.run("", language="mirrored", dependencies=["second"])
    assert "installs no packages for mirrored" in refused["error"]["message"]
    result = session.run("import unlisted", language="mirrored")
    assert "installs no packages for mirrored" in result["findings"][0]["message"]
