"""Follows a lost object up to all that hold it, in time that is linear in their number."""

from __future__ import annotations

ATOMS = frozenset((type(None), bool, int, float, str, bytes))


class Losses:
    def __init__(self) -> None:
        # By id. Each keeps its objects alive, so that no id is used twice.
        self.lost: dict[int, object] = {}
        self.holders: dict[int, list[object]] = {}

    def __contains__(self, value: object) -> bool:
        return id(value) in self.lost

    def link(self, part: object, whole: object) -> None:
        if id(part) in self.lost:
            self.add(whole)
        elif type(part) not in ATOMS and type(whole) not in ATOMS:
            self.holders.setdefault(id(part), [part]).append(whole)

    def add(self, value: object) -> None:
        pending = [value]
        while pending:
            each = pending.pop()
            self.lost[id(each)] = each
            pending += self.holders.pop(id(each), ())[1:]
