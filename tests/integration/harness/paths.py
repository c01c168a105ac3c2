"""Where the checkout and the program under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def sandq_binary() -> Path:
    binary = Path(os.environ.get("SANDQ_BIN", ROOT / "build/sandq")).resolve()
    assert os.access(binary, os.X_OK), f"{binary} is missing: run make, or set SANDQ_BIN"
    return binary
