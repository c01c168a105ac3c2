"""usage: peer.py plain|pooled IMAGE COUNT

Times print(1) under llm-sandbox, and prints the samples as JSON. It runs in a virtual environment.
"""

import json
import sys
import time

from llm_sandbox import SandboxSession
from llm_sandbox.pool import PoolConfig, create_pool_manager


def timed(count: int, **options) -> list[tuple[float, float]]:
    samples = []
    for _ in range(count + 1):
        start = time.perf_counter()
        with SandboxSession(lang="python", **options) as session:
            result = session.run("print(1)")
        samples.append((start, time.perf_counter()))
        assert (result.exit_code, result.stdout) == (0, "1\n"), result
    return samples[1:]


def pooled(count: int, **options) -> list[tuple[float, float]]:
    config = PoolConfig(min_pool_size=1, max_pool_size=1)
    with create_pool_manager(config=config, lang="python", **options) as pool:
        # Pooled sessions expect the environment that the skipped set-up makes.
        with SandboxSession(lang="python", pool=pool) as session:
            session.execute_command("python3 -m venv --without-pip /sandbox/.sandbox-venv")
        return timed(count, pool=pool)


if __name__ == "__main__":
    mode, image, count = sys.argv[1:]
    samples = {"plain": timed, "pooled": pooled}[mode](
        int(count),
        image=image,
        keep_template=True,
        # Both favour the peer. Its set-up needs pip and a network, and Docker would wait ten
        # seconds for the image's shell to heed SIGTERM.
        skip_environment_setup=True,
        runtime_configs={"network_mode": "none", "stop_signal": "SIGKILL"},
    )
    print(json.dumps(samples))
