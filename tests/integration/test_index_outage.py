"""An outage of a package index is never taken for a fault of the program."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from harness import Deployment
from harness.gateway import Gateway
from harness.registry import Registry, unique

CONFIG = 'dependencies = { automatic = "any"; };'
EXPORT = "import pandas as pd\npd.DataFrame({'a': [1]}).to_markdown()"
OUTAGE = ("dependency_error", "index_unavailable")


@pytest.fixture
def registry() -> Iterator[Registry]:
    with closing(Registry()) as failing:
        failing.faults["/"] = 503
        yield failing


@pytest.fixture
def served(deployment: Deployment, registry: Registry) -> Deployment:
    deployment.start_worker(config=CONFIG, env=registry.settings())
    return deployment


def failure(result: dict) -> tuple[str, str | None]:
    return result["status"], result.get("error", {}).get("code")


@pytest.mark.parametrize("language", ["python", pytest.param("nodejs", marks=pytest.mark.slow)])
def test_run_code_answers_504_until_the_index_is_back(
    served: Deployment, registry: Registry, language: str
) -> None:
    name = registry.add_npm(registry.add_wheel(unique("needed")))
    code = f"import {name}" if language == "python" else f"require('{name}')"
    body = {"id": "same", "language": language, "code": code, "run_timeout": 600}
    gateway = Gateway(served, config=CONFIG)

    assert gateway.post("/run_code", body).refusal == (504, "index_unavailable")
    registry.faults.clear()
    assert gateway.post("/run_code", body).json["status"] == "Success"


@pytest.mark.slow
def test_a_package_that_the_index_lacks_is_no_outage(
    served: Deployment, registry: Registry
) -> None:
    registry.faults.clear()
    body = {"language": "python", "code": "import invented", "run_timeout": 600}
    answer = Gateway(served, config=CONFIG).post("/run_code", body).json
    assert (answer["status"], answer["run_result"]) == ("SandboxError", None)


def test_a_job_that_misses_its_companion_has_no_final_result(
    served: Deployment, registry: Registry
) -> None:
    module = "__version__ = '99.0'\ndef tabulate(*_, **__): return ''"
    registry.add_wheel("tabulate", "99.0", files={"tabulate.py": module})

    assert failure(served.run("python", EXPORT, id="same")) == OUTAGE
    registry.faults.clear()
    assert served.run("python", EXPORT, id="same")["status"] == "ok"


@pytest.mark.slow
def test_only_a_failure_for_want_of_the_companion_is_the_outages(served: Deployment) -> None:
    unused = "import pandas as pd\nif not pd: pd.DataFrame().to_excel('a', engine='openpyxl')\n"
    assert served.run("python", unused)["status"] == "ok"
    for fault in ("1 / 0", "from os import invented", "absent.to_excel('a', engine='openpyxl')"):
        assert served.run("python", unused + fault)["status"] == "error", fault

    code = "import pandas as pd\npd.DataFrame({'a': [1]}).to_excel('a.xlsx')"
    body = {"language": "python", "code": code, "run_timeout": 600}
    assert Gateway(served).post("/run_code", body).refusal == (504, "index_unavailable")


@pytest.mark.slow
def test_a_later_case_that_misses_the_companion_counts(served: Deployment) -> None:
    cases = [{"stdin": "0"}, {"stdin": "1"}]
    assert failure(served.run("python", f"1 / int(input())\n{EXPORT}", cases=cases)) == OUTAGE


@pytest.mark.slow
def test_an_index_that_hangs_is_an_outage(deployment: Deployment, registry: Registry) -> None:
    registry.faults.clear()
    name = registry.add_wheel(unique("held"))
    registry.hold(name)
    deployment.start_worker(env=registry.settings(SANDQ_DEPENDENCIES_TIMEOUT_MS="3000"))
    assert failure(deployment.run("python", "", dependencies=[name])) == OUTAGE
