"""Packages and policy inside a session."""

import time
from contextlib import closing

import pytest

from harness import Deployment, wait_until
from harness.fleet import PATIENCE
from harness.registry import Registry, unique
from harness.sessions import Session, ok, refusal, start_worker

CONFIG = """installers = {
    pip = { more_packages = ["listed"]; deny = ["Forbid_*"]; };
    npm = { deny = ["Forbid_*"]; };
};"""


@pytest.fixture(scope="module")
def registry():
    with closing(Registry()) as loopback:
        yield loopback


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory, registry):
    with closing(Deployment(_services, tmp_path_factory.mktemp("sessions"))) as deployment:
        start_worker(deployment, CONFIG, **registry.settings())
        yield deployment


@pytest.fixture
def session(local):
    with closing(Session(local.client())) as fresh:
        yield fresh


def test_an_open_that_waited_for_packages_has_its_images_fingerprint(local, session, registry):
    opened = ok(
        session.step("open", language="python", dependencies=[registry.add_wheel(unique("a"))])
    )

    assert opened["dependencies"]["cache"] == "miss"
    assert opened.get("image_fingerprint") == local.run("python", "")["image_fingerprint"]


def test_python_packages_arrive_at_the_start_and_midway(session, registry):
    first, named, listed = map(registry.add_wheel, [unique("first"), unique("named"), "listed"])
    session.open(dependencies=[first], files=[{"path": "f", "content": "1"}])
    session.value(f"import {first}; runs = 0")
    missing = session.run(f"import {named}")
    assert "ModuleNotFoundError" in missing["stderr"], missing

    by_name = ok(session.run(f"runs += 1; import {named}", dependencies=[named]))
    by_import = ok(session.run("runs += 1; import listed"))
    failed = session.run("runs += 1", dependencies=[unique("absent")])

    assert f"{named}==1.0" in by_name["dependencies"]["resolved"]
    assert "listed==1.0" in by_import["dependencies"]["resolved"]
    assert failed["status"] == "dependency_error"
    assert session.value(f"runs, {first}.__version__", dependencies=[named]) == "(2, '1.0')"
    assert [registry.downloads[each] for each in (first, named, listed)] == [1, 1, 1]
    assert session.read("f") == b"1"


def test_a_node_package_arrives_midway(session, registry):
    name = registry.add_npm(unique("late"))
    session.open("javascript").value("const kept = 1")
    assert session.run(f"require('{name}')")["status"] == "error"

    value = session.value(f"[kept, require('{name}').version]", dependencies=[name])

    assert value == "[ 1, '1.0.0' ]"


@pytest.mark.slow
def test_a_turn_gets_the_version_that_it_names(session, registry):
    name = unique("moving")
    session.open()
    for version in ("1.0", "2.0"):
        registry.add_wheel(name, version)

    for version in ("1.0", "2.0", "1.0"):
        code = f"import importlib.metadata as m; m.version('{name}')"
        assert session.value(code, dependencies=[f"{name}=={version}"]) == repr(version)


@pytest.mark.slow
def test_a_version_that_another_package_replaced_comes_back_when_named(session, registry):
    base = unique("base")
    for version in ("1.0", "2.0"):
        registry.add_wheel(base, version)
    needy = registry.add_wheel(unique("needy"), requires=[f"{base}>=2"])
    session.open()
    code = f"import importlib.metadata as m; m.version('{base}')"

    pin = f"{base}==1.0"
    seen = [session.value(code, dependencies=[each]) for each in (pin, needy, pin)]

    assert seen == ["'1.0'", "'2.0'", "'1.0'"]


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_a_denied_package_that_another_needs_stays_out_of_the_session(session, registry, language):
    denied, needy, harmless = unique("forbid-"), unique("needy"), unique("harmless")
    registry.add_wheel(denied.replace("-", "_"))
    registry.add_npm(denied)
    for name, needs in ((needy, [denied]), (harmless, [])):
        registry.add_wheel(name, requires=needs)
        registry.add_npm(name, dependencies=dict.fromkeys(needs, "1.0.0"))
    session.open(language)

    refused = session.run("", dependencies=[needy])
    later = session.run("", dependencies=[harmless])

    assert refused["status"] == "dependency_error"
    assert f"it needs {denied}, which the operator denies" in refused["error"]["message"]
    assert [each[: len(harmless)] for each in ok(later)["dependencies"]["resolved"]] == [harmless]


@pytest.mark.slow
def test_a_denied_package_in_a_whole_tree_stays_out_too(session, registry):
    denied, twin = registry.add_npm(unique("forbid-")), unique("twin")
    for version in ("1.0.0", "2.0.0"):
        registry.add_npm(twin, version, dependencies={denied: "1.0.0"})
    session.open("javascript")

    refused = session.run("", dependencies=[f"{twin}@1.0.0", f"{twin}@2.0.0"])

    assert refused["status"] == "dependency_error"
    assert session.run(f"require('{denied}')")["status"] == "error"


@pytest.mark.slow
def test_replay_does_not_pass_over_a_refused_turn_that_installed(local, session, registry):
    name = registry.add_wheel(unique("early"))
    refused = session.open().run("eval('1')", policy="enforce", dependencies=[name])
    assert refusal(refused) == ("rejected", "policy_violation")
    ok(session.run(f"import {name}"))

    done = local.cli("replay", "--session", session.name)

    assert done.stdout.endswith("1 same, 0 different, 2 skipped\n")


@pytest.mark.slow
def test_an_install_that_outlives_its_turn_has_the_volume_to_itself(session, registry):
    slow, quick = map(registry.add_wheel, [unique("slow"), unique("quick")])
    release = registry.hold(slow)
    sent = session.open().send(code="", dependencies=[slow], id=slow)
    wait_until(lambda: registry.downloads[slow], PATIENCE)
    session.client.broadcast({"op": "cancel", "id": slow})
    assert session.client.receive(sent)["status"] == "cancelled"

    sent = session.send(code=f"import {quick}, {slow}", dependencies=[quick])
    time.sleep(20)  # Long enough for a second installer to start its download, were it free to.
    assert registry.downloads[quick] == 0
    release.set()

    ok(session.client.receive(sent))


def test_bash_turns_have_the_commands_of_python_packages(session, registry):
    name = unique("tool")
    files = {f"{name}.py": "def main(): print('ran')"}
    registry.add_wheel(name, files=files, scripts=f"{name} = {name}:main")

    result = session.open().run(f"set -eu; {name}", language="bash", dependencies=[name])

    assert ok(result)["stdout"] == "ran\n"


def test_turns_have_the_commands_of_npm_packages(session, registry):
    name = unique("tool")
    registry.add_npm(name, files={"run": "#!/bin/sh\necho ran"}, bin={name: "run"})
    session.open("javascript", dependencies=[name])

    assert session.value(f"`${{require('child_process').execSync('{name}')}}`") == r"'ran\n'"
    assert ok(session.run(name, language="bash"))["stdout"] == "ran\n"


def test_an_open_whose_packages_fail_leaves_no_session(session):
    result = session.step("open", language="python", dependencies=[unique("absent")])

    assert result["status"] == "dependency_error"
    assert refusal(session.run("1")) == ("invalid", "session_not_found")


def test_an_open_that_is_cancelled_during_its_install_leaves_no_session(local, session, registry):
    name = registry.add_wheel(unique("slow"))
    release = registry.hold(name)
    sent = session.send(op="session.open", language="python", dependencies=[name], id=name)
    wait_until(lambda: registry.downloads[name], PATIENCE)

    session.client.broadcast({"op": "cancel", "id": name})

    assert session.client.receive(sent)["status"] == "cancelled"
    release.set()
    assert refusal(session.run("1")) == ("invalid", "session_not_found")


def findings(result):
    return " ".join(finding["message"] for finding in result.get("findings", []))


def test_a_warning_follows_a_name_from_an_earlier_turn(session):
    session.open().value("from os import system as call")

    assert "os.system" in findings(ok(session.run("call('true')")))


def test_a_warning_covers_source_that_was_written_earlier(session):
    ok(session.open().write("helper.py", b"import os\nos.system('true')"))

    assert "os.system" in findings(ok(session.run("import helper")))


def test_a_file_that_breaks_a_rule_has_turns_rejected_until_it_is_replaced(session):
    ok(session.open(policy="enforce").write("helper.py", b"import os\nos.system('true')"))
    assert refusal(session.run("import helper")) == ("rejected", "policy_violation")

    ok(session.write("helper.py", b"x = 1"))

    assert session.value("import helper; helper.x") == "1"


@pytest.mark.parametrize(
    ("language", "file", "harmless", "harmful"),
    [
        ("python", "helper.py", b"\nlist()", b"\neval('1')"),
        ("javascript", "helper.js", b"\nDate()", b"\neval('1')"),
    ],
)
def test_a_file_is_warned_of_once_for_each_change(session, language, file, harmless, harmful):
    session.open(language)
    seen = []

    for source in (harmless, harmful, None, "touch other", f"sed -i '1G' {file}", harmless):
        if isinstance(source, bytes):
            ok(session.write(file, source))
        elif source:
            session.bash(source)
        seen.append([(each["file"], each["line"]) for each in session.run("1").get("findings", [])])

    assert seen == [[], [(file, 2)], [], [], [(file, 3)], []]
    ok(session.write(file, harmful))
    ok(session.run("1"))
    assert refusal(session.run("1", policy="enforce")) == ("rejected", "policy_violation")


def test_a_file_that_was_warned_of_still_gets_its_packages(session):
    ok(session.open().write("helper.py", b"import not_a_package"))

    seen = [findings(session.run(code)) for code in ("1", "import helper", "import helper")]

    assert ["not_a_package is not installed" in each for each in seen] == [False, True, False]


def test_a_turns_import_is_seen_beside_more_names_than_a_report_holds(session):
    calls = "".join(f"os.name{number}()\n" for number in range(3000))
    files = [{"path": f"{name}.py", "content": f"import os\n{calls}"} for name in "abc"]

    result = session.open(files=files).run("import not_a_package")

    assert "not_a_package is not installed" in findings(result)
    assert "too many names" in findings(result)


@pytest.mark.parametrize(
    ("language", "code", "check"),
    [
        ("python", "ran = 1; import os; os.system('true')", "int('ran' in dir())"),
        (
            "javascript",
            "ran = 1; require('child_process').execSync('true')",
            "+('ran' in globalThis)",
        ),
    ],
)
def test_a_turn_can_raise_the_policy_but_not_lower_it(local, session, language, code, check):
    with closing(Session(session.client).open(language, policy="enforce")) as strict:
        lowered = strict.run(code, policy="off")
        raised = session.open(language).run(code, policy="enforce")

        assert refusal(lowered) == refusal(raised) == ("rejected", "policy_violation")
        assert strict.value(check) == session.value(check) == "0"
        ok(session.run(code))
