"""Spares that have a snapshot's packages and libraries before it is forked."""

import time
from contextlib import closing

import pytest

from harness.registry import Registry
from harness.sessions import Session, ok, start_worker
from harness.spares import (
    FOR_FORKS,
    LIMITS,
    SURROUNDINGS,
    assert_alike,
    await_spares,
    observe,
    start_warm_worker,
    starts,
)

pytestmark = pytest.mark.slow

# The image has a `six` too.
LIBRARY = """import colorsys, os, time, six
mode, loaded_at = os.environ.get("MODE"), time.time()
"""
DESCRIBE = "library.six.__version__, library.mode, hasattr(library.colorsys, 'is_own')"


@pytest.fixture
def registry():
    with closing(Registry()) as loopback:
        loopback.add_wheel("library", files={"library.py": LIBRARY, "six.py": "__version__ = 0"})
        yield loopback


def take_snapshot(deployment, name: str, code: str, **fields) -> None:
    with closing(Session(deployment.client()).open(**fields)) as session:
        session.value(code)
        ok(session.step("snapshot", snapshot=name))


def test_a_fork_finds_its_packages_loaded_and_it_does_not_show(deployment, registry):
    cold_worker = start_worker(deployment, **registry.settings())
    take_snapshot(deployment, "task", "import library", dependencies=["library"], limits=LIMITS)
    code = SURROUNDINGS.replace("1 / 0", DESCRIBE)
    cold = observe(deployment, code, **{"from": "task"})
    cold_worker.stop()
    worker = start_warm_worker(deployment, **registry.settings())
    await_spares(worker, 2)
    assert_alike(observe(deployment, code, **{"from": "task"}), cold)
    await_spares(worker, 2, FOR_FORKS)
    registry.faults["/"], forked_at = 503, time.time()

    warm = observe(deployment, code, **{"from": "task"})
    fork = Session(deployment.client())
    ok(fork.step("open", **{"from": "task"}))

    assert_alike(warm, cold)
    assert fork.value(DESCRIBE) == "(0, None, False)"
    assert float(fork.value("library.loaded_at")) < forked_at
    assert starts(worker) == {"ready": 3}


def test_a_snapshot_starts_spares_that_draw_their_own_seeds(deployment):
    worker = start_warm_worker(deployment)
    await_spares(worker, 2)
    imports = "import numpy as np, pandas as pd, matplotlib.pyplot as plt"
    take_snapshot(deployment, "task", f"{imports}; np.random.random(); t = pd.Series([1])")
    await_spares(worker, 2, FOR_FORKS)
    forks = [Session(deployment.client()) for _ in range(2)]

    for fork in forks:
        ok(fork.step("open", **{"from": "task"}))

    assert starts(worker) == {"ready": 3}
    assert len({fork.value("np.random.random()") for fork in forks}) == 2
    assert len(ok(forks[0].run("t.plot();"))["files"]) == 1


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("import os; os.environ['MODE'] = 'on'", "(0, 'on', False)"),
        ("with open('colorsys.py', 'w') as f: f.write('is_own = 1')\ndel f", "(0, None, True)"),
    ],
    ids=["variable", "own file"],
)
def test_what_would_change_an_import_is_there_before_it(deployment, registry, before, expected):
    worker = start_warm_worker(deployment, **registry.settings())
    take_snapshot(deployment, "task", f"{before}\nimport library", dependencies=["library"])
    await_spares(worker, 1, FOR_FORKS)
    fork = Session(deployment.client())

    ok(fork.step("open", **{"from": "task"}))

    assert fork.value(DESCRIBE) == expected
