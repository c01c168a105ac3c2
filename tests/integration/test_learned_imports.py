"""Imports that recur are loaded before the job arrives, and its result does not show it."""

import ast
import time
from contextlib import closing
from dataclasses import replace

import pytest

from harness import Deployment, wait_until
from harness.fleet import metrics
from harness.registry import Registry, unique
from test_differential import read_programs, run_in_sandq

HITS = 'sandq_learned_jobs_total{result="hit"}'
SETTINGS = {"SANDQ_WORKER_LISTEN": "127.0.0.1:0", "SANDQ_LOG_LEVEL": "debug"}
WORTH_LOADING = "sum(range(10 ** 6))\n"
LOADABLE = {
    "drawn": "import os, random, time\n"
    "generator, key, pid, began = random.Random(), os.urandom(16), os.getpid(), time.time()\n"
    "seeded, calls = random.Random(1), []\n"
    "try:\n    from local_settings import MODE\nexcept ImportError:\n    MODE = 'default'\n"
    "class Log:\n    def __del__(self):\n        print('closed after', len(calls))\n"
    "log = Log()",
    "dice": "import random\ngenerator = random.Random()",
    "loaded_dice": "import dice\ndice.generator.seed(0)\nprint('loaded')",
    "stamp": "import time, uuid\nname = f'{time.time()} {uuid.uuid4()}'",
    "large": "table = list(range(10 ** 6))",
    "slow": "import time\nend = time.process_time() + 0.4\n"
    "while time.process_time() < end: pass\ndel end",
}
REFUSED = {
    "noisy": ("print('hello')", "prints"),
    "reader": ("import sys\nline = sys.stdin.readline()", "uses stdin"),
    "threaded": (
        "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()",
        "starts a thread",
    ),
    "opener": ("file = open('/etc/hostname')", "keeps a file open"),
    "writer": ("open('/tmp/made', 'w').close()", "writes a file"),
    "lister": ("import os\nnames = os.listdir()", "reads the job's files"),
    "seeder": ("import random\nrandom.seed(3)", "uses a shared generator"),
    "named": ("import stamp", "differs from one load to the next"),
}
PACKAGE = unique("libraries")


@pytest.fixture(scope="module")
def learning(_services, tmp_path_factory):
    sources = LOADABLE | {name: source for name, (source, _) in REFUSED.items()}
    files = {f"{name}.py": WORTH_LOADING + source for name, source in sources.items()}
    folder = tmp_path_factory.mktemp("learned")
    with closing(Registry()) as registry, closing(Deployment(_services, folder)) as deployment:
        registry.add_wheel(PACKAGE, files=files)
        deployment.start_worker(env=registry.settings(**SETTINGS))
        yield deployment


def hits(deployment) -> int:
    return metrics(deployment.workers[-1])[HITS]


def run(deployment, code, **fields) -> dict:
    return deployment.run("python", code, dependencies=[PACKAGE], **fields)


def when_warm(deployment, send) -> dict:
    """Send a job again and again, and give the first result that came with learned imports."""

    def warm_result():
        before, result = hits(deployment), send()
        return result if hits(deployment) > before else None

    return wait_until(warm_result, timeout=90, what="a job to run warm")


def run_warm(deployment, code, **fields) -> dict:
    return when_warm(deployment, lambda: run(deployment, code, **fields))


def test_each_job_has_its_own_seeds_time_and_state(learning):
    code = """import drawn as d, os
d.calls.append(1)
print((d.generator.random(), d.key, d.seeded.random(), d.pid == os.getpid(), d.began))"""
    run_warm(learning, code)
    sent = time.time()
    outputs = [run_warm(learning, code)["stdout"].splitlines() for _ in range(2)]
    first, second = (ast.literal_eval(lines[0]) for lines in outputs)

    assert first[0] != second[0]
    assert first[1] != second[1]
    assert first[2:4] == second[2:4] == (0.13436424411240122, True)
    assert sent <= first[4] < second[4]
    assert [lines[1:] for lines in outputs] == [["closed after 1"]] * 2


@pytest.mark.parametrize(("path", "mode"), [("local_settings.py", "mine"), ("drawn.py", "mine")])
def test_a_jobs_own_file_is_found_by_what_was_loaded(learning, path, mode):
    code = "import drawn\nprint(drawn.MODE)"
    assert run_warm(learning, code)["stdout"].startswith("default\n")
    files = [{"path": path, "content": "MODE = 'mine'"}]
    assert run(learning, code, files=files)["stdout"].startswith(f"{mode}\n")


@pytest.mark.parametrize(
    "fields", [{"tenant": "another"}, {"isolation": "fresh"}, {"env": {"MODE": "x"}}], ids=str
)
def test_some_jobs_make_their_own_imports(learning, fields):
    code = "import drawn\nimport sys\nprint(sys.argv)"
    run_warm(learning, code)
    before = hits(learning)
    assert run(learning, code, **fields)["status"] == "ok"
    assert hits(learning) == before


@pytest.mark.parametrize("name", REFUSED)
def test_a_module_with_an_effect_is_not_loaded_ahead(learning, name):
    before = hits(learning)
    results = [run(learning, f"import {name}") for _ in range(3)]
    learning.workers[-1].wait_for_log(f": {name} {REFUSED[name][1]}")
    results.append(run(learning, f"import {name}"))

    assert {(each["status"], each["stdout"]) for each in results} == {("ok", results[0]["stdout"])}
    assert hits(learning) == before


def test_a_refused_module_leaves_no_mark_on_those_before_it(learning):
    assert run_warm(learning, "import dice, loaded_dice")["stdout"] == "loaded\n"
    code = "import dice\nprint(dice.generator.random())"
    assert run_warm(learning, code)["stdout"] != run_warm(learning, code)["stdout"]


def test_a_job_that_fits_in_memory_cold_passes_warm(learning):
    """Reading the table copies its pages, which the fork server holds too."""
    limits = {"memory_mb": 128}
    run_warm(learning, "import large", limits=limits)
    code = "import large\nsum(large.table)\nheld = b'x' * (%d << 20)\nprint('fits')"

    assert run_warm(learning, code % 65, limits=limits)["stdout"] == "fits\n"
    assert run_warm(learning, code % 110, limits=limits)["status"] == "memory_limit"


def test_a_job_that_is_too_slow_cold_does_not_pass_warm(learning):
    run_warm(learning, "import slow")
    code = "import slow, time\ntime.sleep(0.75)"
    assert run_warm(learning, code, limits={"timeout_ms": 1000})["status"] == "timeout"


def test_programs_behave_the_same_warm_and_cold(deployment):
    imports = "import unittest, asyncio, decimal\n"
    programs = [
        replace(program, code=imports + program.code)
        for program in read_programs("python")
        if not {"args", "env"} & program.options.keys()
        and not any(name in program.code for name in ("numpy", "pandas", "matplotlib"))
    ]
    cold_worker = deployment.start_worker(env={"SANDQ_POOL_MAX_LEARNED": "0"})
    cold = {program.name: run_in_sandq(deployment, program) for program in programs}
    cold_worker.stop()
    deployment.start_worker(env=SETTINGS)
    when_warm(deployment, lambda: deployment.run("python", imports))

    for program in programs:
        warm = when_warm(deployment, lambda each=program: run_in_sandq(deployment, each))
        assert warm == cold[program.name], program.name
