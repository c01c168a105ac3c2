"""An operator may name any image: pulled or local, glibc or musl, with habits of its own."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import docker, wait_until
from harness.small_images import PASSWORD, USERNAME, Registry, SmallImages

ALLOW_TEST_IMAGES = 'images = { allowed = ["sandq.local/test-*", "127.0.0.1:*/test-*"]; };'


def settings(image: str = "sandq.local/bash", row: str = "") -> str:
    """Adds the language `ash`, which any image made from busybox can run."""
    ash = f'image = "{image}"; file = "main.sh"; run = ["sh", "/sandbox/main.sh"];'
    return f"{ALLOW_TEST_IMAGES} languages = {{ ash = {{ {ash} }}; {row} }};"


def credentials(server: str, password: str) -> str:
    row = f'server = "{server}"; username = "{USERNAME}"; password = "{password}";'
    return f"registries = {{ mine = {{ {row} }}; }};"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    with closing(SmallImages(tmp_path_factory.mktemp("images"))) as made:
        yield made


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    with closing(Registry(tmp_path_factory.mktemp("public"), private=False)) as registry:
        yield registry


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with closing(Registry(tmp_path_factory.mktemp("private"), private=True)) as registry:
        yield registry


@pytest.fixture(scope="module")
def musl_image(images, tmp_path_factory):
    """Has no glibc, and a program /bin/hello that needs musl's loader."""
    program = tmp_path_factory.mktemp("musl") / "hello"
    source = '#include <stdio.h>\nint main(void) { return puts("from musl") < 0; }'
    subprocess.run(["musl-gcc", "-xc", "-", "-o", program], input=source, text=True, check=True)
    (loader,) = Path("/lib").glob("ld-musl-*.so.1")
    return images.build(files={"bin/hello": program, f"lib/{loader.name}": loader})


def test_a_languages_image_is_pulled_at_start_up(deployment, images, public):
    image = public.publish(images)
    deployment.start_worker(settings(image)).wait_for_log(f"pulled the image {image}")
    assert deployment.run("ash", "cat /name")["stdout"] == f"{image}\n"


def test_jobs_wait_for_one_pull_of_their_image(deployment, images, public):
    image = public.publish(images)
    worker = deployment.start_worker(settings())
    client = deployment.client()
    sent = [client.send({"language": "ash", "code": "cat /name", "image": image}) for _ in range(3)]
    assert [result["stdout"] for result in client.collect(sent)] == [f"{image}\n"] * 3
    assert worker.log().count(f"pulling the image {image}") == 1


def test_run_local_pulls_too(sandq, images, public):
    image = public.publish(images)
    done = sandq.cli("run", "--local", "-l", "ash", "-c", "cat /name", config=settings(image))
    assert (done.stdout, done.returncode) == (f"{image}\n", 0)


def test_a_private_registry_with_credentials(deployment, images, private):
    image = private.publish(images)
    config = settings(image) + credentials(private.server, "")
    worker = deployment.start_worker(config, {"SANDQ_REGISTRIES_MINE_PASSWORD": PASSWORD})
    assert deployment.run("ash", "cat /name")["stdout"] == f"{image}\n"
    assert PASSWORD not in worker.log()


@pytest.mark.parametrize("fault", ["none", "wrong", "for another server"])
def test_a_private_registry_without_its_credentials(deployment, images, private, public, fault):
    given = {
        "none": "",
        "wrong": credentials(private.server, "not-the-one"),
        "for another server": credentials(public.server, PASSWORD),
    }
    image = private.publish(images)
    worker = deployment.start_worker(settings(image) + given[fault])
    result = deployment.run("ash", "")
    assert (result["status"], result["error"]["code"]) == ("system_error", "image_unavailable")
    assert image in result["error"]["message"]
    assert "`registries`" in result["error"]["message"]
    assert "not-the-one" not in worker.log() + json.dumps(result)


def test_an_image_that_is_nowhere_fails_only_its_own_jobs(deployment, images, public):
    deployment.start_worker(settings())
    for server, advice in [(public.server, "Check its name"), ("sandq.local", "build it")]:
        result = deployment.run("ash", "", image=images.new_name(server))
        assert (result["status"], result["error"]["code"]) == ("system_error", "image_unavailable")
        assert advice in result["error"]["message"]
    assert deployment.run("bash", "")["status"] == "ok"


def test_a_name_cannot_climb_out_of_what_is_permitted(deployment):
    deployment.start_worker(settings())
    result = deployment.run("bash", "echo ran", image="sandq.local/test-a/../node")
    assert (result["status"], result["stdout"], result["exit_code"]) == ("invalid", "", None)
    assert result["error"]["message"].startswith("image: ")


def test_a_tag_that_moves_is_followed(deployment, images):
    tag, later = images.new_name(), images.build()
    earlier = images.build()
    docker("tag", earlier, tag)
    deployment.start_worker(settings(tag))
    assert deployment.run("ash", "cat /name")["stdout"] == f"{earlier}\n"
    docker("tag", later, tag)
    wait_until(lambda: deployment.run("ash", "cat /name")["stdout"] == f"{later}\n", 90)


def test_a_musl_image(deployment, musl_image):
    deployment.start_worker(settings(musl_image))
    result = deployment.run(
        "ash", "hello | cat - given >made", files=[{"path": "given", "content": "!"}]
    )
    assert result["files"][0]["content_base64"] == "ZnJvbSBtdXNsCiE="
    assert deployment.run("ash", "ls")["stdout"] == "main.sh\n"


def test_the_supplied_esbuild_runs_in_a_musl_image(deployment, musl_image):
    # The image has no Node, so this prints what the compiler made.
    row = f'image = "{musl_image}"; launcher = ""; inspector = "none";'
    row += 'run = ["cat", "/build/main.js"];'
    deployment.start_worker(settings(row=f"typescript = {{ {row} }};"))
    result = deployment.run("typescript", "const answer: number = 42")
    assert result["stdout"].startswith("const answer = 42;\n"), result


def test_typescript_in_a_node_image_that_lacks_esbuild(deployment, images):
    image = images.derive("sandq.local/node", "rm", "-r", "/usr/bin/esbuild", "/.sandq-tools")
    deployment.start_worker(settings())
    files = [{"path": "util.ts", "content": "export const half: number = 21"}]
    code = "import { half } from './util'\nconst whole: number = half * 2\nconsole.log(whole)"
    result = deployment.run("typescript", code, files=files, image=image)
    assert (result["stdout"], result["stderr"]) == ("42\n", "")


def test_an_image_without_the_interpreter(deployment, images):
    image = images.build()
    deployment.start_worker(settings())
    programs = {"python": "python3", "javascript": "node", "typescript": "node", "bash": "bash"}
    for language, program in programs.items():
        result = deployment.run(language, "", image=image)
        error = result["error"]
        assert (result["status"], error["code"]) == ("system_error", "interpreter_missing")
        assert f"the image {image} cannot run {language}" in error["message"]
        assert program in error["message"].partition(":")[2]


def test_an_images_own_user_entrypoint_and_volumes_are_overridden(deployment, images):
    image = images.build(
        "USER 1234",
        'ENTRYPOINT ["/bin/absent"]',
        'CMD ["unwanted"]',
        "WORKDIR /bin",
        'VOLUME ["/data", "/tmp/"]',
        "ENV FROM_IMAGE=kept HOME=/root",
    )
    deployment.start_worker(settings(image))
    result = deployment.run("ash", 'id -u; echo $PWD $FROM_IMAGE $HOME "$#"; touch /tmp/a /data/a')
    assert result["stdout"] == "65534\n/sandbox kept /home/sandbox 0\n"
    assert result["stderr"] == "touch: /data/a: Read-only file system\n"
    for container in json.loads(docker("inspect", *deployment.containers())):
        assert not [mount for mount in container["Mounts"] if mount["RW"]]


def test_a_volume_around_a_writable_folder(sandq, images):
    config = settings(images.build("VOLUME /home"))
    done = sandq.cli("run", "--local", "-l", "ash", "-c", "touch ~/a", config=config)
    assert (done.stderr, done.returncode) == ("", 0)


def test_a_volume_inside_a_writable_folder_is_named(sandq, images):
    config = settings(images.build("VOLUME /sandbox/data"))
    done = sandq.cli("run", "--local", "-l", "ash", "-c", "", config=config)
    assert done.returncode == 125
    assert "declares the volume /sandbox/data" in done.stderr


def test_an_image_that_has_the_writable_folders_already(sandq, images, tmp_path):
    tmp_path.chmod(0o755)
    folders = ["sandbox", "tmp", "home/sandbox", "run/sandq", "build"]
    image = images.build(files=dict.fromkeys(folders, tmp_path))
    row = f'image = "{image}"; file = "a"; compile = ["touch", "/build/a"]; run = ["sh", "a"];'
    code = "touch /sandbox/b /tmp/b ~/b $SANDQ_RESULT"
    config = settings(row=f"built = {{ {row} }};")
    done = sandq.cli("run", "--local", "-l", "built", "-c", code, config=config)
    assert (done.stderr, done.returncode) == ("", 0)
