"""`sandq images`."""

import re
import uuid

import pytest

from harness import ROOT, docker, engine_address


@pytest.fixture
def name():
    """For a recipe of the test's own, whose images are removed afterwards."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    if images := set(docker("images", "--quiet", f"sandq.local/{name}").split()):
        docker("rmi", "--force", *images)


def test_lists_every_recipe_and_leaves_nothing_behind(sandq, tmp_path):
    done = sandq.cli("images", env={"TMPDIR": tmp_path})
    rows = {
        row[0]: row[1:] for row in (line.split(None, 4) for line in done.stdout.splitlines()[1:])
    }
    assert set(rows) == {path.stem for path in (ROOT / "config/images").glob("*.recipe")}
    tag, version, size, state = rows["bash"]
    assert (size[-2:], state) == ("MB", "ready")
    assert sandq.run("bash", "echo $BASH_VERSION")["stdout"].startswith(f"{version}(")
    assert [name for name, row in rows.items() if row[1] == "-"] == []
    assert docker("images", "--quiet", tag) == docker("images", "-q", "sandq.local/bash:latest")
    assert rows["cpp"] == rows["c"]
    assert not list(tmp_path.iterdir())


def test_uses_the_engine_of_the_settings_file(sandq):
    forwarder = sandq.forward(engine_address())
    settings = {
        "config": f'docker = {{ host = "{forwarder.url}"; }};',
        "env": {"DOCKER_HOST": None},
    }
    assert sandq.cli("images", "build", "bash", **settings).returncode == 0
    forwarder.cut()
    done = sandq.cli("images", **settings)
    assert (done.returncode, done.stdout) == (1, "")
    assert "the Docker engine does not answer" in done.stderr


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["python"], 2, "sandq images build python"),
        (["list", "--rebuild"], 2, "go with `sandq images build`"),
        (["--all"], 2, "go with `sandq images build`"),
        (["build", "bash", "pyton"], 1, "no image 'pyton'; name a FILE.recipe, or one of: bash"),
        (["build", "$(touch ran)"], 1, "no image '$(touch ran)'"),
        (["build", "absent.recipe"], 1, "cannot read the recipe absent.recipe"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(sandq, args, code, words):
    done = sandq.cli("images", *args)
    assert done.returncode == code
    assert words in done.stderr
    assert "==>" not in done.stderr


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("a.recipe", "package: lua5.4", "has an unknown line: package: lua5.4"),
        ("a.recipe", "files: absent.txt", "names a file that is missing"),
        ("a.recipe", "\ufefffiles: absent.txt\r\n\r\n", "/absent.txt\n"),
        ("a.recipe", f"download: file:///dev/null {'0' * 64}", "not have the expected SHA-256"),
        ("a.recipe", "from: bash\npackages: lua5.4", "has an unknown line: packages: lua5.4"),
        ("a.recipe", "from: bash\ncopy: absent /opt", "names no built-in image: absent"),
        ("My Image.recipe", "packages: lua5.4", "'My Image' cannot name an image"),
    ],
)
def test_a_faulty_recipe_is_refused(sandq, tmp_path, file, text, words):
    (tmp_path / file).write_text(text)
    done = sandq.cli("images", "build", tmp_path / file)
    assert done.returncode == 1
    assert words in done.stderr


@pytest.mark.slow
def test_builds_a_recipe_of_the_user_once_and_again_on_request(deployment, name):
    (deployment.folder / "greeting").write_text("from the recipe\n")
    lines = ["files: greeting", "prepare: cp greeting /opt/", "check: test -r /opt/greeting"]
    (deployment.folder / f"{name}.recipe").write_text("\n".join(lines))

    steps = []

    def build(*flags):
        done = deployment.cli("images", "build", *flags, f"{name}.recipe", timeout=1200)
        assert done.returncode == 0, done.stderr[-4000:]
        steps.append(re.findall(r"^\[(\d)/4\] [\d:]+  \w", done.stderr, re.MULTILINE))
        return docker("images", "--quiet", f"sandq.local/{name}:latest").strip()

    def run():
        image = {"SANDQ_LANGUAGES_BASH_IMAGE": f"sandq.local/{name}"}
        return deployment.cli("run", "--local", "-l", "bash", "-c", "cat /opt/greeting", env=image)

    assert "sandq images build" in run().stderr
    first = build()
    assert run().stdout == "from the recipe\n"
    assert build() == first
    assert build("--rebuild") != first
    assert steps == [list("1234"), [], list("1234")]
    docker("rmi", first)


@pytest.mark.slow
def test_combines_images_once_and_again_if_a_part_is_another(deployment, name):
    recipe = deployment.folder / f"{name}.recipe"
    recipe.write_text("from: bash\ncopy: node /usr/bin/esbuild\nenv: A={bash}\n")

    def build():
        done = deployment.cli("images", "build", recipe, timeout=600)
        assert done.returncode == 0, done.stderr[-4000:]
        return re.search(rf"Image (\S+{name}\S+) is ready", done.stderr)[1], done.stderr

    tag, _ = build()
    check = 'test -x /usr/bin/esbuild && [[ $BASH_VERSION == "${A:-none}("* ]] && echo fine'
    assert docker("run", "--rm", "--network=none", tag, "bash", "-c", check) == "fine\n"
    assert "Combining" not in build()[1]
    container = docker("create", tag).strip()
    outdated = docker("commit", "--change=LABEL sandq.parts=earlier", container, tag).strip()
    docker("rm", container)
    assert "Combining bash node" in build()[1]
    docker("rmi", outdated)


def row_on(image):
    return f'languages = {{ own = {{ image = "{image}"; file = "a"; run = ["true"]; }}; }};'


def test_a_build_at_first_use_that_fails_says_why_and_is_not_repeated_at_once(deployment, name):
    config = row_on(f"sandq.local/{name}") + 'images = { build = ["test-*"]; };'
    worker = deployment.start_worker(config=config)
    assert "building" not in worker.log()

    for _ in range(2):
        error = deployment.run("own", "")["error"]
        assert error["code"] == "image_unavailable"
        assert f"run `sandq images build {name}`" in error["message"]
        assert f"no image '{name}'" in error["message"]
    assert worker.log().count(f"building {name}:") == 1


def test_a_build_gets_none_of_the_workers_credentials(deployment, name, tmp_path):
    (tmp_path / "bash").write_text("#!/bin/sh\necho $(env | grep -o -e ^SANDQ_[A-Z_]* -e ^TOKEN)\n")
    (tmp_path / "bash").chmod(0o755)
    config = row_on(f"sandq.local/{name}") + 'images = { build = ["test-*"]; };'
    config += 'secrets = { A = { env = "TOKEN"; }; };'
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "TOKEN": "secret", "SANDQ_DEBIAN_MIRROR": "m"}
    worker = deployment.start_worker(config, env)

    deployment.run("own", "")

    assert f"building {name}: SANDQ_DEBIAN_MIRROR\n" in worker.log()


def test_an_image_that_the_operator_did_not_name_is_not_built(deployment, name):
    config = row_on(f"sandq.local/{name}") + 'images = { build = ["other-*"]; };'
    worker = deployment.start_worker(config=config)

    assert f"`sandq images build {name}`" in deployment.run("own", "")["error"]["message"]
    assert "building" not in worker.log()


@pytest.mark.slow
def test_a_job_waits_while_its_image_is_built_and_others_go_on(deployment):
    if built := docker("images", "--format", "{{.Repository}}:{{.Tag}}", "sandq.local/sql").split():
        docker("rmi", *built)
    worker = deployment.start_worker(config='images = { build = ["*"]; };')
    client = deployment.client()

    waiting = client.send({"language": "sql", "code": "SELECT 6 * 7;"})
    worker.wait_for_log("building sql: [2/4]")
    assert deployment.run("bash", "echo 1")["stdout"] == "1\n"
    assert "[4/4]" not in worker.log()
    assert client.receive(waiting, timeout=1200)["stdout"] == "42\n"
