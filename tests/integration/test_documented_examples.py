"""The examples in docs/jobs.md do what the page says."""

import json
import re
import subprocess
import sys

from harness import ROOT


def examples(kind: str) -> list[str]:
    return re.findall(f"```{kind}\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.DOTALL)


def test_the_client(sandq):
    (code,) = examples("python")
    command = [sys.executable, "-c", code.replace("sandq.jobs", f"{sandq.prefix}.jobs")]
    printed = subprocess.check_output(command, env=sandq.environment(), text=True, timeout=90)
    assert printed.strip() == "42"


def test_the_jobs(sandq):
    with_files, with_cases = (sandq.call(json.loads(text)) for text in examples("json"))
    assert [file["content_base64"] for file in with_files["files"]] == ["MQo="]
    assert with_cases["passed"]
