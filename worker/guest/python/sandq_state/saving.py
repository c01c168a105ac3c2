"""Finds which variables can be saved, and writes them. It runs in the child."""

from __future__ import annotations

import os
import pickle
import resource
import sys
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from . import libraries, report, settings, stalls
from .crashes import SaveCrashes
from .inventory import variable_names
from .losses import ATOMS, Losses
from .rebuild import OPTIONAL, VARIABLE, Record
from .reducers import Reducer

if TYPE_CHECKING:
    from sandq_session.kernel import Kernel

PROTOCOL = 5
RECURSION_LIMIT = 20000
# Each failure costs a new pass over what is shared. After so many, one slower pass finds the rest.
MAX_PASSES = 16
# Containers that are not copied: after a load, what held one holds the new interpreter's.
LIVE = (("__main__", "__dict__"), ("builtins", "__dict__"), ("sys", "path"), ("sys", "modules"))


class Pipe:
    """With no descriptor, it drops what it gets."""

    def __init__(self, fd: int | None) -> None:
        self.fd = fd

    def write(self, data: Any) -> None:
        rest = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        with stalls.waiting():
            while rest and self.fd is not None:
                rest = rest[os.write(self.fd, rest) :]


class Pickler(pickle.Pickler):
    def __init__(self, pipe: Pipe, reducer: Reducer, live: list[object]) -> None:
        self.dispatch_table = reducer.table
        self.reducer_override = reducer.override  # type: ignore[method-assign]
        super().__init__(pipe, PROTOCOL)
        self.memo = {id(each): (index, each) for index, each in enumerate(live)}
        # A pickle that puts them in the same places of the loader's memo.
        ops = [
            f"c{module}\n{name}\n".encode() + pickle.MEMOIZE + pickle.POP for module, name in LIVE
        ]
        pipe.write(pickle.PROTO + bytes([PROTOCOL]) + b"".join(ops) + pickle.NONE + pickle.STOP)


def save(
    kernel: Kernel,
    fd: int,
    spare_bytes: int,
    modules: dict[str, Any],
    seeds: object,
    crashes: SaveCrashes,
) -> bytes:
    """`modules` are those that the session had imported. Returns the report."""
    limit_growth(spare_bytes)
    live = [getattr(modules[module], name) for module, name in LIVE]
    with stalls.watching():
        records = [
            *settings.before_variables(),
            *variables_of(kernel.namespace),
            *settings.after_variables(kernel, modules, seeds),
        ]
        sys.setrecursionlimit(RECURSION_LIMIT)
        # So that nothing is saved as a mere name in __main__, which would not load.
        sys.modules["__main__"] = ModuleType("__main__")
        reducer = Reducer(modules)
        lost = find_lost(records, reducer, live, crashes)
        # What has been written cannot be taken back for another try.
        crashes.mark(0)
        pickler = Pickler(Pipe(fd), reducer, live)
        for record in records:
            if id(record) not in lost:
                pickler.dump(record)
        pickler.dump(None)
    names = [each[0] for each in records if id(each) in lost and each[1] != OPTIONAL]
    kept = [each[2] for each in records if id(each) not in lost and each[1] == VARIABLE]
    kept += [modules[name] for name, _ in settings.OF_MODULES.values() if name in modules]
    return report.names("N", names) + report.names("M", libraries_of(kept)) + report.DONE


def libraries_of(values: list[object]) -> list[str]:
    """They only make a fork quicker, so no odd object may fail the save over them."""
    try:
        return libraries.imported_by(values)
    except Exception:
        return []


def limit_growth(spare_bytes: int) -> None:
    """init watches gradual growth, but would be too late for one large block."""
    with open("/proc/self/status", "rb") as status:
        used_kb = int(status.read().partition(b"VmData:")[2].split()[0])
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (used_kb * 1024 + spare_bytes, hard))


def variables_of(namespace: dict[str, Any]) -> list[Record]:
    """An object's __setstate__ may use the session's modules, constants and functions."""

    def rank(record: Record) -> int:
        kind = type(record[2])
        is_first = kind in ATOMS or issubclass(kind, ModuleType)
        return [is_first, kind is FunctionType, issubclass(kind, type), True].index(True)

    names = variable_names(namespace)
    return sorted([(name, VARIABLE, namespace[name]) for name in names], key=rank)


def find_lost(
    records: list[Record], reducer: Reducer, live: list[object], crashes: SaveCrashes
) -> set[int]:
    lost = {
        id(record)
        for place, record in enumerate(records, 1)
        if place in crashes.places
        or (crashes.gives_up_on(place) and record[1] in (VARIABLE, OPTIONAL))
    }
    pickler = Pickler(Pipe(None), reducer, live)
    for index, record in enumerate(records):
        crashes.mark(index + 1)
        if id(record) in lost or reducer.succeeds(pickler.dump, record):
            continue
        lost.add(id(record))
        # Its memo now has objects that were only begun.
        pickler = Pickler(Pipe(None), reducer, live)
        if len(lost) == MAX_PASSES:
            rest = [each for each in records[index + 1 :] if id(each) not in lost]
            losses = walk(rest, reducer, live)
            lost.update(id(each) for each in records if each in losses)
    return lost


def walk(records: list[Record], reducer: Reducer, live: list[object]) -> Losses:
    """Visits once each object that a pickler would."""
    losses = Losses()
    seen = {id(each): each for each in live}
    pending: list[object] = [*records]
    while pending:
        whole = pending.pop()
        if id(whole) in seen:
            continue
        seen[id(whole)] = whole
        parts: list[object] = []
        if not reducer.succeeds(reducer.add_parts, whole, parts):
            losses.add(whole)
        elif not ATOMS.issuperset(map(type, parts)):
            for part in parts:
                if type(part) not in ATOMS:
                    losses.link(part, whole)
                    pending.append(part)
    return losses
