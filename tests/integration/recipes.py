"""Each recipe of docs/guides/frameworks.md works as printed, with sandq's default settings.

The frameworks are large, so this file is not named as a test. `make test-recipes` runs it.
"""

import os
import re
import shlex
from contextlib import closing

import pytest

from harness.gateway import KEY, Gateway
from harness.scripted_model import ScriptedModel, ToolCall
from harness.venvs import venv
from test_guides import blocks_of, run_shell

ANSWER = "76127"
FIND_PRIMES = "primes = [n for n in range(2, 1000) if all(n % d for d in range(2, n))]"


@pytest.fixture(scope="module")
def gateway(sandq):
    with closing(Gateway(sandq)) as started:
        yield started


def follow_recipe(package: str, model: ScriptedModel, gateway: Gateway, folder) -> list[str]:
    """Return the lines that the recipe prints."""
    start, *blocks = (text for _, text in blocks_of("frameworks.md"))
    recipes = zip(blocks[::2], blocks[1::2], strict=True)
    ((commands, program),) = (each for each in recipes if package in each[0])
    install, _, settings = commands.partition("\n")
    requirements = shlex.split(install.removeprefix("pip install "))
    start = start.replace("http://127.0.0.1:8080", gateway.url).replace("YOUR-KEY", KEY)
    (folder / "recipe.py").write_text(program)
    env = {"PATH": f"{venv(*requirements)}:{os.defpath}", "HOME": str(folder)}
    env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused", "HF_HUB_OFFLINE": "1"}

    with closing(model):
        code, output = run_shell(f"{start}{settings}python recipe.py\n", folder, env)

    print(output, *model.heard, sep="\n---\n")
    assert code == 0
    assert len(model.heard) == len(model.script)
    return output.splitlines()


def test_smolagents(sandq, gateway, tmp_path):
    model = ScriptedModel(
        lambda _: f"<code>import humanize\n{FIND_PRIMES}\nhumanize.ordinal(len(primes))</code>",
        lambda _: "<code>print('so far', primes[-1])\nsum(prims)</code>",
        lambda _: "<code>final_answer(sum(primes))</code>",
    )

    assert ANSWER in follow_recipe("smolagents", model, gateway, tmp_path)

    assert "168th" in model.heard[1]
    assert "so far 997" in model.heard[2]
    assert "name 'prims' is not defined" in model.heard[2]
    # The image lacks the package, so pip has had to install it.
    assert 'has had ["humanize==' in sandq.workers[-1].log()


def run_code(code: str, heard: str) -> ToolCall:
    """Pass the sandbox's handle on, as a model does where the revision of MCP has no sessions."""
    handle = re.search(r"\[sandbox\] (\w+)", heard)
    return ToolCall("run_code", {"code": code} | ({"sandbox": handle[1]} if handle else {}))


@pytest.mark.parametrize("package", ["langchain-mcp-adapters", "openai-agents"])
def test_a_framework_that_speaks_mcp(package, gateway, tmp_path):
    model = ScriptedModel(
        lambda heard: run_code(FIND_PRIMES, heard),
        # Longer than one of the frameworks waits by default.
        lambda heard: run_code("import time; time.sleep(6); print('sum', sum(primes))", heard),
        lambda heard: re.search(r"sum (\d+)|$", heard)[1] or "no sum",
    )

    assert follow_recipe(package, model, gateway, tmp_path)[-1] == ANSWER
