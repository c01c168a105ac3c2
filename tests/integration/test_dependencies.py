"""Detecting what a job imports, and installing it with the real pip and npm."""

import base64
from contextlib import closing

import pytest

from harness import Deployment
from harness.registry import Registry, unique

PASSWORD, TOKEN = "pass@w0rd", "t0ken-of-npm"
CONFIG = """installers = {
    pip = {
        more_packages = ["greeting=hello", "shared.left=left", "shared.right=right", "sourceonly"];
        companions = ["to_greeting=greeting"];
        deny = ["forbidden*"];
    };
    npm = { more_packages = ["classic", "@scope/modern", "unpublished"]; };
};"""


def publish(registry):
    registry.add_wheel(
        "hello", files={"greeting/__init__.py": "from words import HI"}, requires=["words"]
    )
    registry.add_wheel("words", files={"words.py": "HI = 'hi'"})
    for side in ("left", "right"):
        registry.add_wheel(side, files={f"shared/{side}/__init__.py": f"SIDE = {side!r}"})
    registry.add_source_package("sourceonly", backend="raise SystemExit('error: no compiler')")
    # Built as lodash is: Node cannot tell the names that it exports.
    exports = "const all = {}; all.twice = (n) => n * 2; module.exports = all;"
    files = {"index.js": exports, "extra.js": "module.exports = 'extra';"}
    registry.add_npm("classic", files=files, scripts={"postinstall": "exit 1"})
    files = {"main.js": "export default 'modern';", "part.js": "export const part = 'part';"}
    exports = {".": "./main.js", "./part": "./part.js"}
    registry.add_npm("@scope/modern", files=files, type="module", exports=exports)


@pytest.fixture(scope="module")
def registry():
    login = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
    with closing(Registry(authorization=(f"Basic {login}", f"Bearer {TOKEN}"))) as private:
        publish(private)
        yield private


@pytest.fixture(scope="module")
def local(_services, tmp_path_factory, registry):
    """A deployment that installs from the private registry."""
    index = f"http://user:{PASSWORD.replace('@', '%40')}@{registry.address}/simple/"
    env = registry.settings(SANDQ_INSTALLERS_PIP_INDEX=index, SANDQ_INSTALLERS_NPM_TOKEN=TOKEN)
    with closing(Deployment(_services, tmp_path_factory.mktemp("dependencies"))) as deployment:
        deployment.start_worker(config=CONFIG, env=env)
        yield deployment


def output(result):
    assert result["status"] == "ok", result
    return result["stdout"]


def as_files(contents):
    return [{"path": path, "content": content} for path, content in contents.items()]


def test_an_import_installs_from_the_real_index_and_then_hits_the_cache(deployment):
    deployment.start_worker()
    code = "import tomli_w\nprint(tomli_w.dumps({'a': 1}), end='')"
    first, second = (deployment.run("python", code) for _ in range(2))

    assert output(first) == output(second) == "a = 1\n"
    assert first["dependencies"]["resolved"][0].startswith("tomli-w==")
    assert second["dependencies"] == {**first["dependencies"], "cache": "hit"}


@pytest.mark.parametrize(
    ("code", "files", "policy"),
    [
        ("import greeting", {}, "warn"),
        ("import greeting", {}, "off"),
        ("import os, greeting as g", {}, "warn"),
        ("x = 1; from greeting import HI", {}, "warn"),
        ("import os, \\\n  greeting", {}, "warn"),
        ("def f():\n    import greeting\nf()", {}, "warn"),
        ("__import__('greeting')", {}, "off"),
        ("import importlib\nimportlib.import_module('greeting')", {}, "off"),
        ("try: import greeting\nexcept ImportError: pass", {}, "warn"),
        ("import tool", {"tool.py": "import greeting"}, "warn"),
        ("import greeting", {"greeting/data.txt": ""}, "warn"),
        (
            "import app.greeting",
            {"app/__init__.py": "", "app/greeting.py": "import greeting"},
            "warn",
        ),
        ("class Table:\n    to_greeting = 1\nTable.to_greeting", {}, "warn"),
    ],
)
def test_python_imports_are_detected(local, code, files, policy):
    result = local.run("python", code, files=as_files(files), policy=policy)

    assert result["status"] == "ok", result
    assert result["dependencies"]["resolved"] == ["hello==1.0", "words==1.0"]


@pytest.mark.parametrize(
    ("language", "code", "files"),
    [
        ("python", "import tomllib, xml.dom.minidom, requests, dateutil.parser", {}),
        ("python", "import greeting", {"greeting.py": ""}),
        ("python", "import greeting.a", {"greeting/a.py": ""}),
        ("python", "import sys; sys.path.append('lib'); import greeting", {"lib/greeting.py": ""}),
        ("python", "import typing\nif typing.TYPE_CHECKING:\n    import greeting", {}),
        ("python", "# import greeting\n'import greeting'", {}),
        ("python", "try:\n    import unlisted\nexcept ImportError:\n    pass", {}),
        (
            "javascript",
            "require('node:test'); require('dns/promises'); require('./a')",
            {"a.js": ""},
        ),
        ("javascript", "require('classic')", {"node_modules/classic/index.js": ""}),
        ("javascript", "try { require('unlisted') } catch {}", {}),
        ("typescript", "import type { A } from 'classic';\nlet a: A;", {}),
    ],
)
def test_nothing_is_installed_for(local, language, code, files):
    result = local.run(language, code, files=as_files(files))

    assert result["status"] == "ok", result
    assert "dependencies" not in result
    assert "dependencies" not in str(result.get("findings"))


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "try:\n    import sourceonly\nexcept ImportError:\n    print('without')"),
        ("javascript", "try { require('unpublished') } catch { console.log('without') }"),
    ],
)
def test_an_optional_import_that_cannot_be_installed_fails_no_job(local, language, code):
    result = local.run(language, code)

    assert output(result) == "without\n"
    assert "runs without the optional package" in result["findings"][0]["message"]


@pytest.mark.parametrize(
    ("language", "code", "fields"),
    [
        ("python", "\nimport unlisted", {}),
        ("javascript", "\nrequire('unlisted')", {}),
        ("python", "\nimport greeting", {"auto_dependencies": False}),
    ],
)
def test_other_imports_fail_as_usual(local, language, code, fields):
    result = local.run(language, code, **fields)

    assert (result["status"], result["exception"]["line"]) == ("error", 2)
    assert "dependencies" not in result
    if not fields:
        assert [f["line"] for f in result["findings"] if "dependencies" in f["message"]] == [2]


@pytest.mark.slow
def test_namespace_packages_are_told_apart(local):
    code = (
        "import shared.left\nprint(shared.left.SIDE)\nfrom shared import right\nprint(right.SIDE)"
    )
    assert output(local.run("python", code, dependencies=["left"])) == "left\nright\n"


def test_a_pin_wins_over_a_preloaded_module_and_the_image(local, registry):
    registry.add_wheel("numpy", "0.5")
    assert output(local.run("python", "import numpy; print(numpy.ones(1))")) == "[1.]\n"
    code = "import numpy; print(numpy.__version__)"
    assert output(local.run("python", code, dependencies=["numpy==0.5"])) == "0.5\n"


ROUNDED_PROGRAM = """import colorsys, multiprocessing, os, subprocess, sys, typing
import rounded, by_path_file
if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", "import by_path_file; print('child')"], check=True)
    subprocess.run(["rounded-tool"], check=True)
    print(os.path.exists(rounded.__cached__), typing.Any, os.access(rounded.__file__, os.W_OK))
    print(os.statvfs(rounded.__file__).f_flag & os.ST_RDONLY)
    subprocess.run(["grep", "-rl", "w0rd", "/deps"])
"""


@pytest.mark.parametrize("env", [{}, {"TZ": "Asia/Tokyo"}], ids=["warm", "cold"])
def test_an_installed_package_is_complete_read_only_and_holds_no_password(local, registry, env):
    files = {
        "rounded.py": "def main(): print('tool')",
        "rounded.pth": "inner",
        "inner/by_path_file.py": "",
        "typing.py": "raise SystemExit('an old backport')",
        "colorsys.abi3.so": "a compiled one",
    }
    registry.add_wheel(
        "rounded", files=files, requires=["numpy"], scripts="rounded-tool = rounded:main"
    )
    result = local.run("python", ROUNDED_PROGRAM, dependencies=["rounded"], env=env)

    assert output(result) == "child\ntool\nTrue typing.Any False\n1\n"
    # The image has numpy.
    assert result["dependencies"]["resolved"] == ["rounded==1.0"]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "console.log(require('classic').twice(21))"),
        ("javascript", "import all from 'classic'; console.log(all.twice(21))"),
        ("javascript", "console.log((await import('classic')).default.twice(21))"),
        ("javascript", "console.log(require('classic/extra').length + 37)"),
        ("typescript", "import { twice } from 'classic';\nconsole.log(twice(21 as number))"),
        ("typescript", "#!/bin/ts-node\nimport { twice } from 'classic';\nconsole.log(twice(21))"),
        ("typescript", "import extra from 'classic/extra';\nconsole.log(extra.length + 37)"),
        ("typescript", "import all from 'classic';\nconsole.log(await all.twice(21))"),
    ],
)
def test_an_npm_package_loads_by_require_and_by_import(local, language, code):
    result = local.run(language, code)
    # Its install script, which fails, has not run.
    assert (output(result), result["dependencies"]["resolved"]) == ("42\n", ["classic@1.0.0"])


def test_another_typescript_file_takes_names_from_a_commonjs_package(local):
    files = {"util.ts": "import { twice } from 'classic';\nexport const answer = twice(21);"}
    code = "import { answer } from './util';\nconsole.log(answer)"

    assert output(local.run("typescript", code, files=as_files(files))) == "42\n"


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_scoped_names_and_sub_paths_work(local, language):
    code = """import modern from '@scope/modern'; import { part } from '@scope/modern/part';
    const search = require('child_process').spawnSync('grep', ['-R', 't0ken', '/node_modules']);
    const result = [modern, part, search.status]"""
    assert local.run(language, code)["data"] == ["modern", "part", 1]


@pytest.mark.parametrize(
    ("language", "spec", "reason"),
    [
        ("python", "words==9.0", "from versions: 1.0"),
        ("python", "sourceonly", "its build failed: error: no compiler"),
        ("javascript", "classic@9", "No matching version"),
    ],
)
def test_a_failed_install_names_the_package_and_the_reason(local, language, spec, reason):
    result = local.run(language, "", dependencies=[spec])

    assert (result["status"], result["exit_code"]) == ("dependency_error", None)
    assert spec in result["error"]["message"]
    assert reason in result["error"]["message"]
    assert not any(secret in str(result) + local.workers[0].log() for secret in ("w0rd", TOKEN))


@pytest.mark.parametrize(
    ("language", "spec"),
    [
        *[
            ("python", s)
            for s in ("--pre", "-r x", "./x", "x @ https://example.com/x.whl", "", "x.whl")
        ],
        *[
            ("javascript", s)
            for s in (
                "--global",
                "user/repo",
                "x@file:..",
                "x@npm:y",
                "x@user/repo",
                "x.tgz",
                "x@.",
            )
        ],
    ],
)
def test_only_names_and_versions_are_dependencies(local, language, spec):
    result = local.run(language, "", dependencies=[spec])
    assert result["status"] == "invalid", result
    assert "dependencies" in result["error"]["message"]


@pytest.mark.parametrize(
    ("language", "code", "variable", "file"),
    [
        ("python", "import greeting", "PYTHONPATH", "lib/greeting.py"),
        ("javascript", "require('classic')", "NODE_PATH", "lib/classic/index.js"),
    ],
)
def test_nothing_is_installed_for_what_a_variable_finds(local, language, code, variable, file):
    result = local.run(language, code, files=as_files({file: ""}), env={variable: "/sandbox/lib"})

    assert (result["status"], result.get("dependencies")) == ("ok", None)


def test_a_path_file_runs_no_code_for_a_restricted_job(local, registry):
    name = registry.add_wheel(unique("hook"), files={"hook.pth": "import os; print('hook')"})

    printed = [
        output(local.run("python", "", dependencies=[name], policy=policy))
        for policy in ("off", "restricted")
    ]

    assert printed == ["hook\n", ""]


def test_a_denied_package_is_not_installed(local, registry):
    name = registry.add_wheel(unique("forbidden"))
    result = local.run("python", "", dependencies=[name.upper()])

    assert (result["status"], registry.downloads[name]) == ("rejected", 0)
