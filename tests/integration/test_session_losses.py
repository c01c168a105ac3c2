"""What a pause ends is told, and steps that meet a wake share it."""

from contextlib import closing

import pytest

from harness import wait_until
from harness.fleet import PATIENCE, await_metric
from harness.registry import Registry
from harness.sessions import WHOLE, Session, await_checkpoint, ok, refusal, start_worker, state_of

pytestmark = pytest.mark.slow

PYTHON_WORK = """import asyncio, http.server as h, threading, time
from concurrent.futures import ThreadPoolExecutor
threading.Thread(target=h.HTTPServer(("127.0.0.1", 0), None).serve_forever, daemon=True).start()
threading.Timer(600, print).start()
ThreadPoolExecutor().submit(time.sleep, 600)
asyncio.create_task(asyncio.sleep(600))
await asyncio.sleep(0.1)"""

PYTHON_IDLE = """import asyncio, concurrent.futures as f, multiprocessing.pool as p, tqdm
f.kept = f.ThreadPoolExecutor(), p.ThreadPool(2)
f.kept[0].submit(int).result(), f.kept[1].map(int, "12"), list(tqdm.tqdm("ab"))
await asyncio.wait_for(asyncio.to_thread(int), 600)
await asyncio.sleep(0.1)"""

NODE_WORK = """require("http").createServer(() => {}).listen(8000);
setInterval(() => {}, 1000);
new (require("worker_threads").Worker)("setInterval(() => {}, 1000)", { eval: true });
await require("timers/promises").setTimeout(100)"""

NODE_IDLE = """
new (require("worker_threads").Worker)("setInterval(Date, 999)", { eval: true }).unref();
setInterval(() => {}, 1000).unref(); console.log(1); console.error(2);
await require("timers/promises").setTimeout(1)"""


@pytest.mark.parametrize(
    ("language", "idle", "work", "count"),
    [("python", PYTHON_IDLE, PYTHON_WORK, 4), ("javascript", NODE_IDLE, NODE_WORK, 3)],
    ids=["python", "javascript"],
)
def test_work_that_no_variable_names_is_counted(sandq, language, idle, work, count):
    with closing(Session(sandq.client()).open(language)) as session:
        session.value(idle)
        ok(session.step("pause"))
        assert ok(session.run(work))["restored"] == WHOLE

        ok(session.step("pause"))

        woken = ok(session.run("1"))
        assert woken["restored"] == {"not_kept": [], "processes_ended": count}
        assert "state_lost" not in woken


def test_a_thread_keeps_its_session_from_making_room_until_it_ends(deployment):
    start_worker(deployment, SANDQ_SESSIONS_MAX_SESSIONS=1)
    busy, other = Session(deployment.client()).open(), Session(deployment.client())
    busy.value(
        "import os, threading, time\n"
        "def wait():\n    while not os.path.exists('/tmp/go'): time.sleep(0.02)\n"
        "threading.Thread(target=wait).start()"
    )
    await_checkpoint(deployment, busy)

    assert refusal(other.step("open", language="bash")) == ("rejected", "too_many_sessions")

    busy.release()
    wait_until(lambda: other.step("open", language="bash")["status"] == "ok", PATIENCE)
    assert state_of(deployment, busy) == "paused"


def test_a_drain_names_the_variables_that_it_drops(deployment):
    worker = start_worker(deployment, SANDQ_SESSIONS_CHECKPOINT_MB=1)
    node = Session(deployment.client()).open("javascript")
    node.value("const large = require('crypto').randomBytes(3 << 20); let n = 1")
    node.bash("set -eu; x=1; f() { :; }; export HOME=/tmp")
    full = Session(node.client).open(limits={"memory_mb": 128})
    full.value("many = [[n] for n in range(700_000)]")

    worker.stop()

    start_worker(deployment)
    of_bash = ["bash: HOME", "bash: f", "bash: x"]
    for session, names in (node, [*of_bash, "large", "n"]), (full, ["many"]):
        woken = ok(session.run("1"))
        assert (woken["restored"]["not_kept"], woken["state_lost"]) == (names, True)


def test_steps_that_meet_a_wake_do_not_start_it_again(deployment):
    with closing(Registry()) as registry:
        worker = start_worker(deployment, SANDQ_CONCURRENCY=4, **registry.settings())
        settings = {"dependencies": [registry.add_wheel("tiny")]}
        session = Session(deployment.client()).open(**settings)
        session.value("n = 0")

        def meet_held_wake():
            ok(session.step("pause"))
            assert deployment.cli("cache", "prune", "--all").returncode == 0
            download, before = registry.hold("tiny"), registry.downloads["tiny"]
            download.clear()
            turns = [session.send(code="n += 1; n") for _ in range(4)]
            wait_until(lambda: registry.downloads["tiny"] > before, PATIENCE, "the installer")
            return download, turns

        download, turns = meet_held_wake()
        container = session.container()
        for name in "ab":
            ok(session.step("snapshot", snapshot=name))
        session.open(**settings)
        assert refusal(session.step("open", language="bash")) == ("invalid", "session_conflict")
        download.set()
        assert sorted(ok(each)["value"] for each in session.client.collect(turns)) == [*"1234"]
        assert session.container() == container

        ok(session.step("pause"))
        steps = [{"code": "n"}, {"op": "session.snapshot", "snapshot": "c"}, {"op": "session.list"}]
        for result in session.client.collect([session.send(**step) for step in steps * 3]):
            ok(result)
        await_metric(worker, "sandq_session_wakes_total", 2)

        download, turns = meet_held_wake()
        ok(session.step("pause"))
        ok(session.step("close"))
        download.set()
        assert {refusal(each)[1] for each in session.client.collect(turns)} == {"session_not_found"}
        assert state_of(deployment, session) is None
