"""Volumes, the open network, GPUs and the runtime; what is not granted; and replays of all that."""

import json
import re
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from harness import Deployment, Forwarder, docker, engine_address
from harness.sessions import Session, ok
from harness.small_images import SmallImages


class Recorder(Forwarder):
    """Stands in front of the engine, and keeps the requests that create containers."""

    def __init__(self) -> None:
        self._sent = []
        super().__init__(engine_address())

    def creations(self) -> list[dict]:
        text = b"".join(self._sent).decode(errors="replace")
        starts = (found.start() for found in re.finditer(r'\{"Image":', text))
        bodies = (json.JSONDecoder().raw_decode(text, start)[0] for start in starts)
        return [
            body["HostConfig"] | {"NetworkDisabled": body["NetworkDisabled"]}
            for body in bodies
            if body.get("OpenStdin")
        ]

    def _hold_if_marked(self, data: bytes) -> None:
        self._sent.append(data)


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grants")
    data = folder / "data"
    data.mkdir()
    data.chmod(0o777)
    (data / "set.csv").write_text("1,2\n")
    volume = f"test-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        stack.callback(docker, "volume", "rm", "--force", volume)
        images = stack.enter_context(closing(SmallImages(folder)))
        image = images.build("VOLUME /data")
        engine = Recorder()
        stack.callback(engine.cut)
        sandq = stack.enter_context(closing(Deployment(_services, folder)))
        sandq.start_worker(
            f"""volumes = {{
                data = {{ folder = "{data}"; mount = "/data"; }};
                drop = {{ folder = "{data}"; mount = "/data"; writable = true; }};
                scratch = {{ volume = "{volume}"; mount = "/mnt/scratch"; writable = true; }};
                view = {{ volume = "{volume}"; mount = "/view"; }};
                theirs = {{ volume = "{volume}"; mount = "/theirs"; }}; }};
            secrets = {{ OURS = {{ env = "VALUE"; }}; theirs = {{ env = "VALUE"; }}; }};
            tenants = {{ default = {{
                volumes = ["data", "drop", "scratch", "view"]; secrets = ["OURS"];
                hosts = ["*.granted.test", "api.test:8443"]; open_network = true;
                images = ["{image}"]; }}; }};
            languages = {{ plain = {{
                image = "{image}"; file = "main.sh"; run = ["sh", "main.sh"]; }}; }};""",
            {"DOCKER_HOST": engine.url, "VALUE": "a-value"},
        )
        yield SimpleNamespace(sandq=sandq, engine=engine, data=data, image=image)


def shell(site, code: str, *volumes: str, **fields) -> dict:
    return site.sandq.run("bash", code, volumes=volumes, **fields)


def test_a_volume_lasts_across_jobs_containers_and_sessions(site):
    first = shell(site, "mkdir /mnt/scratch/d && echo kept >/mnt/scratch/d/f", "scratch")
    assert (first["status"], first["files"]) == ("ok", [])
    assert first["access"]["volumes"] == [{"name": "scratch", "writable": True}]
    for isolation in ("pooled", "fresh"):
        later = shell(site, "cat /mnt/scratch/d/f", "scratch", isolation=isolation)
        assert later["stdout"] == "kept\n"

    step = {"session": "with a volume"}
    site.sandq.call(step | {"op": "session.open", "language": "bash", "volumes": ["view"]})
    turn = site.sandq.call(step | {"code": "cat /view/d/f"})
    site.sandq.call(step | {"op": "session.close"})
    assert turn["stdout"] == "kept\n"
    assert turn["access"]["volumes"] == [{"name": "view", "writable": False}]


def test_file_steps_reach_only_the_volumes_that_are_writable(site):
    with closing(Session(site.sandq.client()).open("bash", volumes=["drop", "view"])) as session:
        ok(session.write("report/a", b"1"))
        ok(session.step("move", path="report", to="/data/report"))
        assert session.read("/data/report/a") == b"1"
        ok(session.step("remove", path="/data/report", recursive=True))
        assert session.bash("ls /data /sandbox") == "/data:\nset.csv\n\n/sandbox:\n"
        # These may all be on the writable volume's device.
        for path in ("/view", "/.sandq/init", "/etc/hosts"):
            assert session.step("stat", path=path)["error"]["reason"] == "denied"
        assert session.step("remove", path="/data", recursive=True)["error"]["reason"] == "denied"


def test_outputs_cannot_name_the_folder_of_a_volume(site):
    result = shell(site, "true", "scratch", outputs=["/mnt/a"])
    assert result["status"] == "invalid"
    assert 'where the volume "scratch" is' in result["error"]["message"]


def test_read_only_means_it_and_only_named_volumes_are_there(site):
    result = shell(site, "cat /data/set.csv; touch /data/x /view/x; ls /mnt/*", "data", "view")
    assert result["stdout"] == "1,2\n" and result["stderr"].count("Read-only file system") == 2
    assert "No such file" in shell(site, "ls /data")["stderr"]


def test_a_writable_folder_is_the_hosts_and_the_reset_leaves_it(site):
    for _ in range(2):
        shell(site, "echo line >>/data/out; ln -s /data /sandbox/link; ln -s /data /tmp", "drop")
    assert (site.data / "out").read_text() == "line\nline\n"


def test_a_volume_takes_the_place_of_an_images_own(site):
    result = site.sandq.run("plain", "cat /data/set.csv", volumes=["data"])
    assert result["stdout"] == "1,2\n", result


def test_two_volumes_for_one_place(site):
    result = shell(site, "", "data", "drop")
    assert result["status"] == "invalid" and "both mounted at /data" in result["error"]["message"]


def test_a_failed_compile_has_its_volumes_in_the_record(site):
    result = site.sandq.run("typescript", "let = = 1", volumes=["data"])
    assert result["status"] == "compile_error" and result["access"]["volumes"][0]["name"] == "data"


def test_open_is_a_second_interface_behind_the_same_walls(site):
    def look(**fields) -> tuple[dict, dict]:
        before = len(site.engine.creations())
        # A disk size that no earlier test has used, so that the container is new.
        limits = {"memory_mb": 77, "disk_mb": 77}
        result = shell(site, "ls /sys/class/net", limits=limits, **fields)
        made = site.engine.creations()[before:]
        return result, [each for each in made if each["Memory"] == 77 << 20]

    closed, (closed_request, *_) = look()
    opened, requests = look(network="open")
    assert (closed["stdout"], opened["stdout"]) == ("lo\n", "eth0\nlo\n")
    assert closed_request["NetworkMode"] == "none"
    volumes = [mount for mount in closed_request["Mounts"] if mount["Target"] != "/etc/hosts"]
    difference = {"NetworkMode": "bridge", "NetworkDisabled": False, "Mounts": volumes}
    assert closed_request | difference in requests
    assert not {"DeviceRequests", "Runtime"} & set(closed_request)
    assert opened["access"] == {"network": "open", "secrets": [], "volumes": []}
    assert look()[0]["stdout"] == "lo\n"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            "tenants = { default = { gpus = 2; }; };",
            {"DeviceRequests": [{"Count": 2, "Capabilities": [["gpu"]]}]},
        ),
        ('docker = { runtime = "runsc"; };', {"Runtime": "runsc"}),
    ],
)
def test_the_request_for_what_this_engine_may_lack(deployment, config, expected):
    with ExitStack() as stack:
        engine = Recorder()
        stack.callback(engine.cut)
        flags = ["--local", "--json", "-l", "bash", "-c", ":"]
        done = deployment.cli("run", *flags, config=config, env={"DOCKER_HOST": engine.url})
    result = json.loads(done.stdout)
    assert result["status"] == "ok" or result["error"]["code"] == "sandbox_failed"
    assert any(expected.items() <= request.items() for request in engine.creations())


@pytest.mark.parametrize(
    ("fields", "code", "name"),
    [
        ({"network": {"allow": ["a.granted.test", "other.test"]}}, "host", "other.test"),
        ({"network": {"allow": ["granted.test"]}}, "host", "granted.test"),
        ({"network": {"allow": ["a.granted.test:22"]}}, "host", "a.granted.test:22"),
        ({"network": {"allow": ["*"]}}, "host", "*"),
        ({"secrets": ["OURS", "theirs"]}, "secret", "theirs"),
        ({"volumes": ["data", "theirs"]}, "volume", "theirs"),
        ({"image": "sandq.local/python"}, "image", "sandq.local/python"),
        ({"tenant": "other", "network": "open"}, "network", "open"),
        ({"tenant": "other", "network": {"allow": ["api.test:8443"]}}, "host", "api.test:8443"),
        ({"tenant": "other", "secrets": ["OURS"]}, "secret", "OURS"),
        ({"tenant": "other", "volumes": ["data"]}, "volume", "data"),
    ],
)
@pytest.mark.parametrize("step", [{"code": "echo ran"}, {"op": "session.open", "session": "s"}])
def test_what_is_not_granted_is_rejected_by_name(site, step, fields, code, name):
    result = site.sandq.call({"language": "bash"} | step | fields)
    assert (result["status"], result["error"]["code"]) == ("rejected", f"{code}_not_permitted")
    assert f'"{name}"' in result["error"]["message"]
    assert (result["exit_code"], result["stdout"]) == (None, "") and "access" not in result


@pytest.mark.parametrize("field", ["secrets", "volumes"])
def test_a_refusal_does_not_tell_what_exists(site, field):
    real, unreal = (site.sandq.run("bash", "", **{field: [name]}) for name in ("theirs", "unreal"))
    assert real["error"]["message"].replace("theirs", "unreal") == unreal["error"]["message"]


def test_an_image_is_granted_to_one_tenant(site):
    ours, theirs = (shell(site, "", image=site.image, tenant=name) for name in ("default", "b"))
    assert (ours["error"]["code"], theirs["error"]["code"]) == (
        "interpreter_missing",
        "image_not_permitted",
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"network": True}, '"open"'),
        ({"network": {}}, "allow"),
        ({"network": {"alow": []}}, "allow"),
        ({"network": {"allow": "api.test"}}, "array"),
        ({"network": {"allow": ["https://api.test/v1"]}}, "no scheme or path"),
        ({"secrets": {"OURS": "a-value"}}, "array"),
        ({"volumes": [1]}, "string"),
    ],
)
def test_malformed_fields(site, fields, named):
    result = site.sandq.run("bash", "", **fields)
    assert result["status"] == "invalid" and named in result["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "by_default"),
    [
        ({"network": {"allow": ["a.granted.test"]}}, "skipped"),
        ({"network": "open"}, "skipped"),
        ({"secrets": ["OURS"]}, "skipped"),
        ({"volumes": ["scratch"]}, "skipped"),
        ({"volumes": ["data"]}, "same"),
    ],
)
def test_a_replay_has_side_effects_only_on_request(site, fields, by_default):
    id = site.sandq.run("bash", "echo $OURS; ls /data /sys/class/net", **fields)["id"]

    def verdict(*flags: str) -> str:
        return json.loads(site.sandq.cli("replay", "--id", id, "--json", *flags).stdout)["verdict"]

    assert (verdict(), verdict("--side-effects")) == (by_default, "same")


def row(section: str, keys: str) -> str:
    return f"{section} = {{ x = {{ {keys} }}; }};"


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (row("tenants", 'hosts = ["a.test"];'), "require_user_id"),
        (row("tenants", "gpus = 1;"), "require_user_id"),
        (row("tenants", 'id = "default"; hosts = ["http://a.test"];'), "is no host"),
        (row("tenants", 'id = "default"; secrets = ["typo"];'), '"typo"'),
        (row("tenants", 'id = "default"; volumes = ["typo"];'), '"typo"'),
        ('tenants = { a = { id = "b"; }; b = { max_sessions = 1; }; };', "same tenant"),
        (row("secrets", 'env = "A"; file = "/b";'), "needs one of"),
        (row("secrets", 'vault = "secret/a"; field = "b";'), "vault.address"),
        (row("volumes", 'folder = "data"; mount = "/data";'), "absolute"),
        *(
            (row("volumes", f'volume = "v"; mount = "{mount}";'), "`mount`")
            for mount in ("/", "d", "/sandbox/d", "/a/../tmp", "//tmp", "/var/run/sandq", "/d/")
        ),
        ('access = { private_addresses = ["10.0.0.0/33"]; };', "private_addresses"),
    ],
)
def test_bad_settings(site, config, named):
    done = site.sandq.cli("run", "--local", "-l", "bash", "-c", "echo ran", config=config)
    assert done.returncode != 0 and named in done.stderr and done.stdout == ""
