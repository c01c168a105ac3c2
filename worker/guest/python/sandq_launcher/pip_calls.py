"""Finds the packages that a job's source spells out in a `pip install`."""

from __future__ import annotations

import _ast as ast
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RUNNERS = ("subprocess.", "os.system", "os.popen")
COMMAND_ENDS = ("&&", "||", ";", "|", ">", "2>")


def specs_in(command: Any) -> list[str]:
    """`command` is the node of a string or a list. The worker ignores words that are no package."""
    if isinstance(command, ast.Call):  # As in "pip install x".split()
        command = getattr(command.func, "value", None)
    parts = getattr(command, "elts", None) or getattr(command, "values", None) or [command]
    texts = [part.value for part in parts if isinstance(part, ast.Constant)]
    words = [word.strip("'\"") for text in texts if isinstance(text, str) for word in text.split()]
    specs, is_installing = [], False
    for before, word in zip(["", *words], words, strict=False):
        if word == "install" and before.rpartition("/")[2] in ("pip", "pip3"):
            is_installing = True
        elif word.startswith(COMMAND_ENDS):
            is_installing = False
        elif is_installing and word[:1].isalnum():
            specs.append(word)
    return specs


def name_of(text: str) -> str:
    """In the spelling of a folder of metadata."""
    end = next((at for at, letter in enumerate(text) if letter in "[=!<>~;"), len(text))
    return text[:end].lower().replace("-", "_").replace(".", "_")


def installed_names(folders: list[str]) -> set[str]:
    entries = [entry for folder in folders if os.path.isdir(folder) for entry in os.listdir(folder)]
    records = [entry for entry in entries if entry.endswith((".dist-info", ".egg-info"))]
    return {name_of(record.rpartition(".")[0].partition("-")[0]) for record in records}
