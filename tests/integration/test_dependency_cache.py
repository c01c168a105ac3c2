"""The life of installed packages: one install for many, crashes, expiry, replay, `sandq cache`."""

import json
from contextlib import closing

import pytest

from harness import docker, wait_until
from harness.registry import Registry

ANY = 'dependencies = { automatic = "any"; %s };'
VERSION_JOB = {"language": "python", "code": "import tiny; print(tiny.__version__)"}


@pytest.fixture
def registry():
    with closing(Registry()) as fresh:
        fresh.add_wheel("tiny", "1.0")
        yield fresh


def start_worker(deployment, registry, settings="", **env):
    return deployment.start_worker(config=ANY % settings, env=registry.settings(**env))


def cache(deployment, registry, *args, settings=""):
    done = deployment.cli("cache", *args, config=ANY % settings, env=registry.settings())
    assert done.returncode == 0, done.stderr
    return done.stdout


def cached_sets(deployment, registry):
    lines = cache(deployment, registry, "list", "--json").splitlines()
    return [json.loads(line)["resolved"] for line in lines]


def volumes(deployment):
    label = f"label=sandq.deployment={deployment.sql('SELECT id FROM deployment')[0].id}"
    names = docker("volume", "ls", "--quiet", f"--filter={label}").split()
    return {name for name in names if name.startswith("sandq-deps-")}


def summary(result):
    assert result["status"] == "ok", result
    return result["stdout"].strip(), result["dependencies"]["cache"]


def test_twenty_jobs_on_two_workers_cause_one_install(deployment, registry):
    release = registry.hold("tiny")
    for _ in range(2):
        start_worker(deployment, registry, SANDQ_CONCURRENCY="2")
    client = deployment.client()
    sent = [client.send(VERSION_JOB) for _ in range(20)]
    claims = "SELECT DISTINCT worker FROM code_executions"
    wait_until(lambda: registry.downloads["tiny"] and len(deployment.sql(claims)) == 2, 120, "both")
    release.set()

    assert {summary(result)[0] for result in client.collect(sent, 240)} == {"1.0"}
    assert registry.downloads["tiny"] == 1


@pytest.mark.slow
def test_a_slow_install_holds_up_neither_jobs_nor_heartbeats(deployment, registry):
    release = registry.hold("tiny")
    start_worker(deployment, registry, SANDQ_CONCURRENCY="1", SANDQ_AMQP_HEARTBEAT_S="2")
    client = deployment.client()
    waiting = client.send({**VERSION_JOB, "id": "slow"})
    wait_until(lambda: registry.downloads["tiny"], 120, "the download")

    # Longer than the broker bears a silent connection.
    assert deployment.run("bash", "sleep 6; echo meanwhile")["stdout"] == "meanwhile\n"
    release.set()

    assert summary(client.receive(waiting)) == ("1.0", "miss")
    assert len(deployment.sql("SELECT 1 FROM code_executions WHERE id = 'slow'")) == 1


def test_the_next_worker_repairs_what_a_killed_one_was_installing(deployment, registry):
    release = registry.hold("tiny")
    doomed = start_worker(deployment, registry)
    client = deployment.client()
    sent = client.send({**VERSION_JOB, "id": "survivor"})
    wait_until(lambda: registry.downloads["tiny"], 120, "the download")
    half_made = volumes(deployment)
    doomed.kill()
    wait_until(lambda: not deployment.containers(), 120, "the installer's end")
    assert (len(half_made), cached_sets(deployment, registry)) == (1, [])
    release.set()

    start_worker(deployment, registry)

    assert summary(client.receive(sent, 180)) == ("1.0", "miss")
    cache(deployment, registry, "prune")
    assert not half_made & volumes(deployment)
    assert cached_sets(deployment, registry) == [["tiny==1.0"]]


LATE_IMPORT = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
open("waiting", "w").close()
signal.sigwait([signal.SIGUSR1])
import tiny
print(tiny.__version__)"""


@pytest.mark.slow
def test_an_expired_entry_stays_under_a_running_job_and_is_then_renewed(deployment, registry):
    life = "cache_life_s = 1;"
    worker = start_worker(deployment, registry, life)
    client = deployment.client()
    job = {"language": "python", "code": LATE_IMPORT, "limits": {"timeout_ms": 240_000}}
    sent = client.send(job)

    def in_the_job(command):
        script = f"test -e /sandbox/waiting && {command} && echo done"
        return any(
            docker("exec", "--user=65534", container, "sh", "-c", script, check=False)
            for container in deployment.containers()
        )

    def pruned():
        cache(deployment, registry, "prune", settings=life)
        return not cached_sets(deployment, registry)

    wait_until(lambda: in_the_job("true"), 120, "the job's start")
    wait_until(pruned, 60, "the expiry")
    in_use = volumes(deployment)
    registry.add_wheel("tiny", "2.0")
    assert in_the_job("kill -USR1 -1")

    assert summary(client.receive(sent)) == ("1.0", "miss")
    assert summary(deployment.call(VERSION_JOB)) == ("2.0", "miss")
    worker.stop()
    cache(deployment, registry, "prune", settings=life)
    assert in_use and not in_use & volumes(deployment)


@pytest.mark.slow
def test_recorded_versions_outlast_a_restart_a_lost_cache_and_a_new_release(deployment, registry):
    registry.add_npm("leaf", "1.0.0")
    registry.add_npm("leaf", "2.0.0")
    stem = {"index.js": "exports.version = require('leaf').version;"}
    registry.add_npm("stem", files=stem, dependencies={"leaf": "^2"})
    node_job = {
        "language": "javascript",
        "code": "console.log(require('leaf').version, require('stem').version)",
        "dependencies": ["leaf@1", "stem"],
    }
    jobs, printed = (VERSION_JOB, node_job), ["1.0", "1.0.0 2.0.0"]

    def run_on_a_new_worker():
        worker = start_worker(deployment, registry)
        results = [summary(deployment.call(job)) for job in jobs]
        worker.stop()
        return results

    assert run_on_a_new_worker() == [(text, "miss") for text in printed]
    registry.add_wheel("tiny", "2.0")
    registry.add_npm("leaf", "1.1.0")
    registry.add_npm("leaf", "2.1.0")
    assert run_on_a_new_worker() == [(text, "hit") for text in printed]
    # As on another engine.
    cache(deployment, registry, "prune", "--all")
    assert run_on_a_new_worker() == [(text, "miss") for text in printed]

    cache(deployment, registry, "prune", "--all")
    deployment.sql("DELETE FROM resolved_dependencies")
    start_worker(deployment, registry)
    replay = deployment.cli("replay", "--json", timeout=240)
    assert [json.loads(line)["verdict"] for line in replay.stdout.splitlines()] == ["same"] * 6
    assert summary(deployment.call(VERSION_JOB)) == ("2.0", "miss")


def test_a_recorded_version_that_was_withdrawn_fails_only_once(deployment, registry):
    start_worker(deployment, registry)
    cache(deployment, registry, "warm", "tiny")
    cache(deployment, registry, "prune", "--all")
    registry.withdraw_wheel("tiny", "1.0")
    registry.add_wheel("tiny", "2.0")

    assert deployment.call(VERSION_JOB)["status"] == "dependency_error"
    assert summary(deployment.call(VERSION_JOB)) == ("2.0", "miss")


def test_warm_serves_one_tenant_and_prune_keeps_the_size_bound(deployment, registry):
    registry.add_wheel("tiny", files={"tiny.py": "__version__ = 1.0", "padding": "x" * 600_000})
    start_worker(deployment, registry)

    assert cache(deployment, registry, "warm", "tiny") == "tiny==1.0\n"
    assert summary(deployment.call(VERSION_JOB)) == ("1.0", "hit")
    cache(deployment, registry, "warm", "--tenant", "other", "tiny")
    assert registry.downloads["tiny"] == 2

    cache(deployment, registry, "prune", settings="cache_mb = 1;")
    rows = [line.split() for line in cache(deployment, registry, "list").splitlines()[1:]]
    assert [(row[1], row[-1]) for row in rows] == [("other", "tiny==1.0")]


def test_an_outage_is_not_remembered_as_an_optional_packages_absence(deployment, registry):
    link = deployment.forward(f"tcp://{registry.address}")
    index = link.url.replace("tcp://", "http://") + "/simple/"
    start_worker(deployment, registry, SANDQ_INSTALLERS_PIP_INDEX=index)
    code = "try:\n    import tiny\n    print('with')\nexcept ImportError:\n    print('without')"

    link.cut()
    assert deployment.run("python", code)["stdout"] == "without\n"
    link.restore()
    assert deployment.run("python", code)["stdout"] == "with\n"


def test_scripts_run_only_if_the_operator_allows_them(deployment, registry):
    scripts = {"postinstall": "echo 'exports.version = \"built\"' >index.js"}
    registry.add_npm("built", scripts=scripts)
    start_worker(deployment, registry, "allow_scripts = true;")

    result = deployment.run("javascript", "console.log(require('built').version)")
    assert summary(result) == ("built", "miss")
