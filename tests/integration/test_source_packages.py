"""Python packages that have no wheel, and indexes that fail."""

import base64
import json
from contextlib import closing

import pytest

from harness import Deployment
from harness.registry import Registry, unique
from harness.sessions import Session, ok, start_worker

PASSWORD = "s3cret-of-the-index"
CONFIG = """dependencies = { automatic = "any"; cache_mb = 2; };
installers = { pip = { deny = ["forbidden*"]; }; };"""
# A build backend that puts what it can see into its wheel.
OBSERVER = """
import json, os, socket, subprocess, zipfile
plain_build = build_wheel
def build_wheel(folder, *_, **__):
    search = ["grep", "-rlsI", "s3cret-of" + "-the-index", "/deps", "/sandbox", "/tmp"]
    seen = {
        "interfaces": [name for _, name in socket.if_nameindex()],
        "variables": [name for name in os.environ if name.startswith("PIP_")],
        "files": subprocess.run(search, capture_output=True, text=True).stdout,
        "may_write": os.access("/deps/site", os.W_OK),
    }
    with zipfile.ZipFile(f"{folder}/{plain_build(folder)}", "a") as wheel:
        wheel.writestr("seen.py", f"print({json.dumps(seen)!r})")
    return WHEEL
def get_requires_for_build_wheel(*_, **__):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    return []
def prepare_metadata_for_build_wheel(*_, **__):
    raise SystemExit("pip has run a hook")
"""
OPTIONAL_IMPORTS = {
    "python": "try:\n    import {0}\n    print('with')\nexcept ImportError:\n    print('without')",
    "javascript": "try {{ require('{0}'); console.log('with') }}"
    " catch {{ console.log('without') }}",
}


@pytest.fixture(scope="module")
def registry():
    login = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
    with closing(Registry(authorization=(f"Basic {login}",))) as private:
        yield private


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory, registry):
    address = f"http://user:{PASSWORD}@{registry.address}"
    env = registry.settings(
        SANDQ_INSTALLERS_PIP_INDEX=f"{address}/simple/",
        SANDQ_INSTALLERS_NPM_INDEX=f"{address}/npm/",
    )
    with closing(Deployment(_services, tmp_path_factory.mktemp("sources"))) as deployment:
        start_worker(deployment, CONFIG, **env)
        yield deployment


def failure(result):
    assert result["status"] == "dependency_error", result
    assert PASSWORD not in str(result)
    return result["error"]["message"]


@pytest.mark.slow
def test_a_dependency_without_a_wheel_does_not_bring_an_old_version(local, registry):
    top, needed = unique("top"), registry.add_source_package(unique("needed"))
    registry.add_wheel(top, "1.0")
    registry.add_wheel(top, "2.0", requires=[needed])

    result = ok(local.run("python", f"import {top}, {needed}; print({top}.__version__)"))

    assert result["stdout"] == "2.0\n"
    assert result["dependencies"]["resolved"] == [f"{needed}==1.0", f"{top}==2.0"]


def test_a_build_has_no_network_no_credentials_and_no_right_to_write(local, registry):
    name = registry.add_source_package(unique("observer"), backend=OBSERVER)

    result = ok(local.run("python", "import seen", dependencies=[name]))

    nothing = {"interfaces": ["lo"], "variables": [], "files": "", "may_write": False}
    assert json.loads(result["stdout"]) == nothing


@pytest.mark.slow
def test_a_failed_build_is_reported_though_an_older_wheel_exists(local, registry):
    name = registry.add_wheel(unique("native"), "1.0")
    registry.add_source_package(name, "2.0", backend="raise SystemExit('error: no gcc')")

    message = failure(local.run("python", "", dependencies=[name]))

    assert f"{name}-2.0.tar.gz has no wheel" in message
    assert "error: no gcc" in message


@pytest.mark.slow
def test_a_build_gets_what_it_asks_for_and_the_job_does_not(local, registry):
    declared = registry.add_source_package(unique("declared"))
    asked = registry.add_wheel(unique("asked"))
    backend = f"""import {declared}
def get_requires_for_build_wheel(*_): return ['{asked}']
plain_build = build_wheel
def build_wheel(folder):
    import {asked}
    return plain_build(folder)
"""
    name = registry.add_source_package(unique("needy"), backend=backend, build_requires=[declared])

    with closing(Session(local.client()).open()) as session:
        result = ok(session.run(f"import {name}"))

    assert result["dependencies"]["resolved"] == [f"{name}==1.0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"backend": "WHEEL = 'other-1.0-py3-none-any.whl'"}, "which is another package"),
        ({"build_requires": ["tool @ file:///tmp/tool"]}, "is not the name of a package"),
        ({"build_requires": ["forbidden"]}, "which the operator denies"),
    ],
)
def test_a_build_is_refused(local, registry, fields, reason):
    registry.add_wheel("forbidden")
    name = registry.add_source_package(unique("odd"), **fields)

    assert reason in failure(local.run("python", "", dependencies=[name]))


@pytest.mark.slow
def test_setuptools_builds_a_package_of_the_real_index(deployment):
    deployment.start_worker()
    code = "from num2words import num2words\nprint(num2words(42, lang='ko'))"

    result = ok(deployment.run("python", code))

    assert result["stdout"] == "사십이\n"
    assert "docopt==0.6.2" in result["dependencies"]["resolved"]


@pytest.mark.parametrize("language", OPTIONAL_IMPORTS)
@pytest.mark.parametrize(
    "status", [403, *(pytest.param(each, marks=pytest.mark.slow) for each in (429, 500, 503, 504))]
)
def test_a_failing_index_is_not_remembered_as_a_packages_absence(local, registry, language, status):
    name = registry.add_npm(registry.add_wheel(unique("away")))
    code = OPTIONAL_IMPORTS[language].format(name)

    registry.faults[name] = status
    during = ok(local.run(language, code))
    del registry.faults[name]

    assert during["stdout"] == "without\n"
    assert ok(local.run(language, code))["stdout"] == "with\n"
    assert str(status) in during["findings"][0]["message"].replace(name, "")


@pytest.mark.slow
def test_a_failing_index_does_not_bring_an_old_version(local, registry):
    top, needed = unique("top"), registry.add_wheel(unique("needed"))
    registry.add_wheel(top, "1.0")
    registry.add_wheel(top, "2.0", requires=[needed])
    registry.faults[needed] = 429

    assert "answered 429" in failure(local.run("python", "", dependencies=[top]))


@pytest.mark.slow
def test_npm_does_not_leave_out_an_optional_dependency_for_an_outage(local, registry):
    part = registry.add_npm(unique("part"))
    top = registry.add_npm(unique("top"), optionalDependencies={part: "1", unique("absent"): "1"})

    registry.faults[part] = 503
    assert "answered 503" in failure(local.run("javascript", "", dependencies=[top]))
    del registry.faults[part]

    ok(local.run("javascript", f"require('{part}')", dependencies=[top], auto_dependencies=False))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "pin", "code"),
    [
        ("python", "{}=={}", "import {0}; {0}.__version__"),
        pytest.param("javascript", "{}@{}", "require('{0}').version", marks=pytest.mark.slow),
    ],
)
def test_a_sessions_install_that_is_too_large_changes_nothing(local, registry, language, pin, code):
    name, later = unique("growing"), registry.add_npm(registry.add_wheel(unique("later")))
    registry.add_npm(registry.add_wheel(name, "1.0.0"))
    large = {"padding": "x" * 3_000_000}
    registry.add_npm(registry.add_wheel(name, "2.0.0", files=large), "2.0.0", files=large)

    with closing(Session(local.client())) as session:
        session.open(language, dependencies=[pin.format(name, "1.0.0")])
        refused = session.run("", dependencies=[pin.format(name, "2.0.0")])

        assert "larger than dependencies.cache_mb (2)" in failure(refused)
        assert session.value(code.format(name), dependencies=[later]) == "'1.0.0'"
