"""`sandq images`."""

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
        row[0]: row[1:] for row in (line.split(None, 2) for line in done.stdout.splitlines()[1:])
    }
    assert set(rows) == {path.stem for path in (ROOT / "config/images").glob("*.recipe")}
    tag, state = rows["bash"]
    assert state == "ready"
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
        ("a.recipe", f"download: file:///dev/null {'0' * 64}", "not have the expected SHA-256"),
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

    def build(*flags):
        done = deployment.cli("images", "build", *flags, f"{name}.recipe", timeout=1200)
        assert done.returncode == 0, done.stderr[-4000:]
        return docker("images", "--quiet", f"sandq.local/{name}:latest").strip()

    def run():
        image = {"SANDQ_LANGUAGES_BASH_IMAGE": f"sandq.local/{name}"}
        return deployment.cli("run", "--local", "-l", "bash", "-c", "cat /opt/greeting", env=image)

    assert "sandq images build" in run().stderr
    first = build()
    assert run().stdout == "from the recipe\n"
    assert build() == first
    assert build("--rebuild") != first
    docker("rmi", first)
