"""Further forms for a display, which are for a program to read. A variable asks for them."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from sandq_launcher import jsontext

TABLE = "application/vnd.sandq.table+json"
IS_VALUE = "application/vnd.sandq.value+json"
# Converting more would hold up a turn that only wants a look at a large table.
MAX_VALUES = 200_000
MAX_CHARACTERS = 2 << 20


def are_wanted() -> bool:
    return os.environ.get("SANDQ_DISPLAY_DATA") == "1"


def has_room_for(text: str) -> bool:
    return are_wanted() and len(text) <= MAX_CHARACTERS


def mark_of_value() -> dict[str, object]:
    return {IS_VALUE: True} if are_wanted() else {}


def forms_of(value: Any) -> dict[str, object]:
    """Empty for what is too large, or is not plain data."""
    if not are_wanted():
        return {}
    # A subclass may raise anything, and that must not fail a turn that has done its work.
    with suppress(Exception):
        if isinstance(value, (dict, list)):
            return {"application/json": Converter(is_strict=True).convert(value)}
        if isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ())):
            return {TABLE: columns_of(value)}
    return {}


def columns_of(table: Any) -> object:
    if table.size > MAX_VALUES:
        raise jsontext.TooLargeError
    columns = table.astype(object).where(table.notna(), None).items()
    return Converter(is_strict=False).convert({name: cells.tolist() for name, cells in columns})


class Converter:
    """Unless it is strict, a value that JSON has no form for becomes its text."""

    def __init__(self, *, is_strict: bool) -> None:
        self.is_strict = is_strict
        self.values = self.characters = 0

    def convert(self, value: Any) -> object:
        if jsontext.is_numpy(value):
            value = jsontext.plain_numpy(value)
        if isinstance(value, dict):
            self.count(len(value), sum(len(key) for key in value if isinstance(key, str)))
            return {key: self.convert(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            self.count(len(value), 0)
            return [self.convert(item) for item in value]
        if value is None or isinstance(value, (int, float)):
            return value
        text = self.text_of(value)
        self.count(0, len(text))
        return text

    def text_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        datetime = sys.modules.get("datetime")
        if datetime and isinstance(value, (datetime.date, datetime.time)):
            return str(value.isoformat())
        if self.is_strict:
            raise TypeError
        return jsontext.text_of(value)

    def count(self, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise jsontext.TooLargeError
