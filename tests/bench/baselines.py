"""The baselines that use Docker: a container a job, and `docker exec`."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from . import engine
from .report import Samples
from .stage import Stage, check


def timed(action: Callable[[], None], count: int, at_once: int = 1) -> Samples:
    def once(_) -> tuple[float, float]:
        start = time.perf_counter()
        action()
        return start, time.perf_counter()

    action()
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(once, range(count)))
    finally:
        pool.shutdown(cancel_futures=True)


class Baselines:
    """Copies its image and settings from the container in which sandq runs `job`."""

    def __init__(self, stage: Stage, job: dict) -> None:
        self._stage = stage
        self._job = job

    @cached_property
    def settings(self) -> dict:
        deployment = self._stage.deployment
        image = check(deployment.call(self._job))["image"]
        found = (engine.call("GET", f"/containers/{each}/json") for each in deployment.containers())
        model = next((each for each in found if each["Image"] == image), None)
        assert model, "the worker has no warm container to take the settings from"
        host = model["HostConfig"] | {"AutoRemove": False, "Mounts": []}
        return {"Image": image, "Env": model["Config"]["Env"], "HostConfig": host, "User": "65534"}

    def container_a_job(self, argv: list[str], count: int, at_once: int = 1, **more) -> Samples:
        """Create, attach, start, wait and remove. The program must print 1."""
        body = self.settings | {"Cmd": argv} | more

        def run() -> None:
            path = f"/containers/{engine.call('POST', '/containers/create', body)['Id']}"
            try:
                with engine.request("POST", f"{path}/attach?stream=1&stdout=1&stderr=1") as stream:
                    engine.call("POST", f"{path}/start")
                    output = engine.read_output(stream)
                code = engine.call("POST", f"{path}/wait")["StatusCode"]
            finally:
                engine.call("DELETE", f"{path}?force=1")
            assert (code, output) == (0, "1\n"), output

        return timed(run, self._stage.count(count, max(at_once, 2)), at_once)

    def docker_exec(self, argv: list[str], count: int) -> Samples:
        """The program must print 1."""
        container = self._start(self.settings)
        body = {"Cmd": argv, "AttachStdout": True, "AttachStderr": True}

        def run() -> None:
            path = f"/exec/{engine.call('POST', f'/containers/{container}/exec', body)['Id']}"
            with engine.request("POST", f"{path}/start", {"Detach": False}) as stream:
                output = engine.read_output(stream)
            assert (engine.call("GET", f"{path}/json")["ExitCode"], output) == (0, "1\n"), output

        return timed(run, self._stage.count(count))

    def _start(self, settings: dict) -> str:
        # It ends by itself, should the benchmark be killed.
        host = settings["HostConfig"] | {"AutoRemove": True}
        body = settings | {"Cmd": ["sleep", "1800"], "HostConfig": host}
        container = engine.call("POST", "/containers/create", body)["Id"]
        self._stage.callback(engine.call, "DELETE", f"/containers/{container}?force=1")
        engine.call("POST", f"/containers/{container}/start")
        return container
