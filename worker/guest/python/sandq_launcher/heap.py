"""Lays the fork server's heap out so that a fork of it is cheap. heap.c says how."""

import gc

from .native import library

kept: list[object] = []


def keep(*items: object) -> None:
    """Never free these, since a job would copy the page of each thing that they hold."""
    kept.extend(items)


def begin_loading() -> None:
    if library:
        library.sandq_keep_arenas_together()


def end_loading() -> None:
    if not library:
        return
    gc.collect()
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.split() for line in maps]
    for addresses, access, _, _, _, *name in rows:
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            library.sandq_use_huge_pages(*(int(text, 16) for text in addresses.split(b"-")))
    library.sandq_fill_holes()
