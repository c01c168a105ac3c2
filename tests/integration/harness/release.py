"""The last release, built from the checkout's history."""

import subprocess
from pathlib import Path

from .paths import ROOT

RELEASED_COMMIT = "9f6bd26"


def build_release(folder: Path, *make_arguments: str) -> Path:
    """Return the program, which lies in `folder`."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASED_COMMIT])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    subprocess.run(["make", "-sC", folder, "BUILD=build", "SANITIZE=", *make_arguments], check=True)
    return folder / "build/sandq"
