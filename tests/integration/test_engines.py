"""Engines that answer otherwise than this machine's, and how sandq finds its engine."""

import json
import re
import subprocess

import pytest

from harness import docker, engine_address, wait_until
from harness.engine_proxy import EngineProxy

CREATE = "POST /containers/create"
PULL = "POST /images/create"
# The proxy answers each pull, so nothing connects to this registry.
ABSENT = {"SANDQ_LANGUAGES_BASH_IMAGE": "127.0.0.1:1/absent:1"}
NO_SWAP = (
    "Your kernel does not support swap limit capabilities or the cgroup is not mounted."
    " Memory limited without swap."
)
NO_FORWARDING = "IPv4 forwarding is disabled. Networking will not work."
OTHER_PLATFORM = (
    "The requested image's platform (linux/s390x) does not match the detected host platform"
    " (linux/amd64) and no specific platform was requested"
)


@pytest.fixture
def engine(deployment):
    return deployment.forward(engine_address(), EngineProxy)


def run_locally(deployment, **env):
    return deployment.cli("run", "--local", "-l", "bash", "-c", "echo ran", env=env, timeout=300)


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ({"error": "disk full", "errorDetail": {"message": "disk full"}}, "disk full"),
        ({"errorDetail": {"message": "disk full"}, "error": "disk full"}, "disk full"),
        ({"errorDetail": {"code": 1, "message": "disk full"}}, "disk full"),
        ({"error": "disk full"}, "disk full"),
        ({"status": "Done"}, "the pull ended without it"),
    ],
    ids=["docker-29", "docker-20", "detail-alone", "error-alone", "no-error"],
)
def test_a_pull_that_fails_part_way_is_not_repeated(deployment, engine, last_line, cause):
    lines = [{"status": "Downloading", "id": "layer"}] * 2000 + [last_line]
    compact = (json.dumps(line, separators=(",", ":")) for line in lines)
    engine.answer(PULL, "".join(f"{line}\r\n" for line in compact).encode())

    done = run_locally(deployment, DOCKER_HOST=engine.url, **ABSENT)

    assert done.returncode != 0 and "cannot pull the image" in done.stderr and cause in done.stderr
    assert engine.count("/images/create") == 1


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ({"CgroupDriver": "none"}, "without cgroups"),
        ({"BuildahVersion": "1.39.3", "Rootless": True, "CgroupVersion": "1"}, "without cgroups"),
        ({"MemoryLimit": False}, "cannot apply memory limits"),
        ({"CpuCfsQuota": False}, "cannot apply cpu limits"),
        ({"PidsLimit": False}, "cannot apply pids limits"),
        ({"Architecture": "s390x"}, "has the architecture s390x"),
    ],
)
def test_an_engine_that_cannot_hold_a_sandbox_gets_no_job(deployment, engine, info, cause):
    engine.change("GET /info", **info)

    started = deployment.cli("worker", env={"DOCKER_HOST": engine.url})
    ran = run_locally(deployment, DOCKER_HOST=engine.url)

    assert started.returncode == 1 and cause in started.stderr
    assert ran.returncode != 0 and cause in ran.stderr
    assert engine.count("/containers/create") == 0


def test_podman_is_not_taken_at_its_word_on_cpu_limits(deployment, engine):
    engine.change("GET /info", BuildahVersion="1.39.3", CgroupVersion="2", CpuCfsQuota=False)

    done = deployment.cli("cache", "list", "--local", env={"DOCKER_HOST": engine.url})

    assert done.returncode == 0 and engine.count("/info") > 0


def test_a_warning_that_costs_no_limit_is_logged_once(deployment, engine):
    engine.change(CREATE, Warnings=[NO_FORWARDING])

    done = run_locally(deployment, DOCKER_HOST=engine.url)

    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert engine.count("/containers/create") > 1 and done.stderr.count(NO_FORWARDING) == 1


@pytest.mark.parametrize(
    ("warning", "advice"), [(NO_SWAP, "controllers"), (OTHER_PLATFORM, "engine's architecture")]
)
def test_a_warning_that_could_change_a_verdict_refuses_the_job(deployment, engine, warning, advice):
    engine.change(CREATE, Warnings=[NO_FORWARDING, warning])

    done = run_locally(deployment, DOCKER_HOST=engine.url)

    assert done.stdout == "" and warning in done.stderr and advice in done.stderr
    assert engine.count("/start") == 0


@pytest.mark.parametrize(("offered", "asked"), [("1.52", "1.52"), ("1.99", "1.56")])
def test_a_newer_api_is_spoken(deployment, engine, offered, asked):
    engine.api_version = offered
    engine.change("GET /info")

    assert run_locally(deployment, DOCKER_HOST=engine.url).stdout == "ran\n"

    assert engine.requests[1] == f"GET /v{asked}/info"


def test_the_current_docker_context_is_followed(deployment, engine, tmp_path):
    env = {"DOCKER_CONFIG": tmp_path / "docker", "DOCKER_HOST": None, "DOCKER_CONTEXT": None}
    for words in (
        ["create", "relay", f"--docker=host={engine.url}"],
        ["create", "tunnel", "--docker=host=ssh://127.0.0.1"],
        ["use", "relay"],
    ):
        subprocess.run(["docker", "context", *words], env=deployment.environment(env), check=True)

    assert run_locally(deployment, **env).stdout == "ran\n"
    assert engine.count("/start") == 1

    refused = run_locally(deployment, **env | {"DOCKER_CONTEXT": "tunnel"}).stderr
    assert '"ssh://127.0.0.1" of the current Docker context' in refused
    missing = env | {"DOCKER_CONTEXT": "gone"}
    assert 'cannot read the Docker context "gone"' in run_locally(deployment, **missing).stderr
    assert run_locally(deployment, **missing | {"DOCKER_HOST": engine.url}).stdout == "ran\n"


def test_a_volumes_lock_is_used_by_id_since_its_name_can_pass_to_another(deployment, engine):
    assert run_locally(deployment, DOCKER_HOST=engine.url).stdout == "ran\n"

    assert engine.count(r"^GET \S+/containers/[0-9a-f]{64}/archive") >= 1
    assert engine.count(r"^(PUT|DELETE) \S+/containers/sandq-guest-") == 0


@pytest.mark.slow
def test_a_stale_lock_on_the_guest_volume_is_removed(deployment, engine):
    assert run_locally(deployment, DOCKER_HOST=engine.url).stdout == "ran\n"
    name = re.search(r"sandq-guest-\w+", " ".join(engine.requests))[0]
    create = ["create", f"--name={name}", "sandq.local/bash", "/never-started"]
    stale = wait_until(lambda: docker(*create, check=False).strip(), 60, "the lock to be free")
    deployment.start_worker()

    assert deployment.run("bash", "echo ran")["stdout"] == "ran\n"

    assert docker("ps", "--all", "--quiet", f"--filter=id={stale}") == ""


@pytest.mark.slow
@pytest.mark.parametrize("found", [200, 404], ids=["dead-container", "name-without-container"])
def test_a_lock_that_cannot_be_removed_stops_no_job(deployment, engine, found):
    engine.answer(rf"{CREATE}\?name=sandq-guest-[0-9a-f]", b'{"message":"in use"}', 409)
    engine.answer(r"GET /containers/sandq-guest-[0-9a-f]", b'{"Id":"dead"}', found)
    engine.answer(r"DELETE /containers/(dead|sandq-guest-)", b'{"message":"busy"}', 500)
    worker = deployment.start_worker(env={"DOCKER_HOST": engine.url})

    for memory_mb in (64, 96):
        result = deployment.run("bash", "echo ran", limits={"memory_mb": memory_mb})
        assert result["stdout"] == "ran\n"

    worker.stop()
    (spare,) = re.findall(r"Using (sandq-guest-spare-\w+) instead", worker.log())
    docker("volume", "rm", spare)
