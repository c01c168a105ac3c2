"""Snapshots when workers die, steps come twice, and images, packages and grants change."""

from contextlib import closing

import pytest

from harness import docker, wait_until
from harness.fleet import PATIENCE, Fleet, await_metric, await_state
from harness.registry import Registry
from harness.seaweedfs import SeaweedFS
from harness.sessions import Session, ok, refusal, start_worker
from harness.small_images import SmallImages
from harness.snapshots import chunks, fork, snapshot, try_fork

pytestmark = pytest.mark.slow


def test_a_worker_that_dies_before_its_commit_leaves_the_old_snapshot_and_no_garbage(deployment):
    fleet = Fleet(deployment)
    worker = start_worker(deployment)
    session = Session(deployment.client()).open("bash")
    session.bash("echo old >file")
    snapshot(session, "base")
    before = deployment.sql("SELECT id FROM checkpoints WHERE name = 'base'")
    with fleet.holding("LOCK checkpoints IN SHARE MODE"):
        session.bash("head -c 3M /dev/urandom >file", outputs=[])
        session.send(op="session.snapshot", snapshot="base", id="second")
        fleet.await_blocked("SELECT verdict, missing")
        worker.kill()
        waiting = "datname = current_database() AND wait_event_type = 'Lock'"
        deployment.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {waiting}")
    assert sum(chunks(deployment).values()) > 3 << 20
    assert deployment.sql("SELECT id FROM checkpoints WHERE name = 'base'") == before

    deployment.sql("UPDATE blobs SET kept_until = now() WHERE kept_until IS NOT NULL")
    start_worker(deployment)
    wait_until(lambda: sum(chunks(deployment).values()) < 1 << 20, PATIENCE, "a collection")
    assert fork(session.client, "base").read("file") == b"old\n"


def test_a_second_delivery_does_not_take_the_snapshot_again(deployment):
    fleet = Fleet(deployment)
    broker = deployment.forward(deployment.services.amqp_url)
    worker = start_worker(deployment, SANDQ_AMQP_URL=broker.url)
    session = Session(deployment.client()).open("bash")
    with fleet.holding("LOCK checkpoints IN SHARE MODE"):
        sent = session.send(op="session.snapshot", snapshot="base")
        fleet.await_blocked("SELECT verdict, missing")
        broker.cut()
        await_state(worker, "disconnected")
        broker.restore()
        await_metric(worker, "sandq_deliveries_held", 2)
    answers = {refusal(session.client.receive(sent)) for _ in range(2)}
    assert answers == {("ok", None), ("system_error", "snapshot_in_doubt")}


def test_replaced_chunks_are_collected_in_s3_too(deployment, tmp_path):
    with closing(SeaweedFS(tmp_path)) as s3:
        s3.create_bucket()
        env = {
            "SANDQ_BLOBS_STORE": "s3",
            "SANDQ_BLOBS_S3_URL": f"{s3.url}/chunks",
            "SANDQ_BLOBS_S3_ACCESS_KEY": s3.access_key,
            "SANDQ_BLOBS_S3_SECRET_KEY": s3.secret_key,
        }
        worker = start_worker(deployment, **env)
        with closing(Session(deployment.client()).open("bash")) as session:
            for _ in range(2):
                digest = session.bash("head -c 2M /dev/urandom | tee file | md5sum", outputs=[])
                snapshot(session, "base")
        with closing(fork(session.client, "base")) as child:
            assert child.bash("md5sum <file") == digest
        assert not deployment.sql("SELECT 1 FROM blob_chunks WHERE bytes IS NOT NULL")
        wait_until(lambda: sum(chunks(deployment).values()) < 3 << 20, PATIENCE, "a collection")
        ok(deployment.call({"op": "snapshot.delete", "snapshot": "base"}))
        wait_until(lambda: s3.objects() == ["first"], PATIENCE, "no chunks in the bucket")
        worker.stop()


def test_a_fork_gets_the_same_versions_and_the_grants_of_today(deployment):
    granted = 'tenants = { default = { hosts = ["example.org"]; }; };'
    with closing(Registry()) as registry:
        registry.add_wheel("moving", "1.0")
        worker = start_worker(deployment, granted, **registry.settings())
        client = deployment.client()
        with closing(Session(client).open()) as session:
            ok(session.run("import moving; kept = 7", dependencies=["moving"]))
            snapshot(session, "packages")
        with closing(Session(client).open("bash", network={"allow": ["example.org"]})) as session:
            snapshot(session, "network")
        worker.stop()
        registry.add_wheel("moving", "2.0")
        assert deployment.cli("cache", "prune", "--all").returncode == 0
        worker = start_worker(deployment, 'policy = { floor = "enforce"; };', **registry.settings())

        child, installing = Session(client), registry.hold("moving")
        opening = child.send(op="session.open", **{"from": "packages"})
        wait_until(lambda: deployment.sql("SELECT 1 FROM sessions"), PATIENCE, "the fork's start")
        early = child.send(code="kept")
        await_metric(worker, "sandq_deliveries_held", 2)
        installing.set()
        assert [ok(result).get("value") for result in client.collect([opening, early])] == [
            None,
            "7",
        ]
        code = "import importlib.metadata as m; m.version('moving')"
        assert child.value(code, dependencies=["moving"]) == "'1.0'"
        assert refusal(child.run("import os; os.system('id')")) == ("rejected", "policy_violation")
        assert refusal(try_fork(Session(client), "network")) == ("rejected", "host_not_permitted")


def test_a_fork_keeps_its_image_or_says_that_it_could_not(deployment, tmp_path):
    config = 'images = { allowed = ["sandq.local/test-*"]; };'
    with closing(SmallImages(tmp_path)) as images:
        name = images.new_name()
        old, rebuilt = (images.derive("sandq.local/python", "true", env=(f"N={n}",)) for n in "12")
        docker("tag", old, name)
        worker = start_worker(deployment, config)
        client = deployment.client()
        with closing(Session(client).open(image=name)) as session:
            image = ok(session.step("snapshot", snapshot="base"))["image"]
        docker("tag", rebuilt, name)

        def fork_on_new_worker(config: str | None) -> dict:
            nonlocal worker
            worker.stop()
            worker = start_worker(deployment, config)
            with closing(Session(client)) as child:
                return try_fork(child, "base")

        pinned = ok(fork_on_new_worker(config))
        assert (pinned["image"], pinned.get("previous_image")) == (image, None)
        assert refusal(fork_on_new_worker(None)) == ("rejected", "image_not_permitted")
        docker("rmi", old)
        moved = ok(fork_on_new_worker(config))
        assert moved["previous_image"] == image != moved["image"]

        text = "convert_from(description, 'UTF8')"
        other_version = f"""convert_to(replace({text}, '"version":"', '"version":"2.7.'), 'UTF8')"""
        deployment.sql(f"UPDATE checkpoints SET description = {other_version}")
        assert refusal(try_fork(Session(client), "base")) == ("system_error", "image_unavailable")
        worker.stop()
