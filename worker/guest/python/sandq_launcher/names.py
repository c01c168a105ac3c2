"""What a name or an expression may stand for: dotted names, and constant strings."""

from __future__ import annotations

import builtins
import sys

# Dotted names, and strings, which start with TEXT. Empty for a value that is the program's own.
Meanings = tuple[str, ...]
TEXT = '"'
# The last part of a name whose attribute is chosen at run time.
UNKNOWN = "?"
MAX_MEANINGS = 16
MAX_LENGTH = 300

BUILTINS = frozenset(vars(builtins))
# Modules that are the same under any other: `shutil.os` is `os`.
REEXPORTED = {
    **{name: name for name in ("os", "sys", "subprocess", "builtins", "importlib")},
    **{"_os": "os", "_sys": "sys", "__builtins__": "builtins"},
}
# Attributes that lead back to their owner, as far as a rule is concerned.
TRANSPARENT = ("__call__", "__dict__")


class Scope:
    def __init__(self, parent: Scope | None = None, *, is_class: bool = False) -> None:
        # A class's names are hidden from all that is nested in it.
        self.parent: Scope | None = parent.parent if parent and parent.is_class else parent
        self.is_class: bool = is_class
        self.names: dict[str, Meanings] = {}
        self.star_modules: list[str] = []
        # Where `global` and `nonlocal` send a name.
        self.owners: dict[str, Scope] = {}

    def copy(self) -> Scope:
        scope = Scope()
        scope.names, scope.star_modules = dict(self.names), list(self.star_modules)
        return scope

    def bind(self, name: str, meanings: Meanings = ()) -> None:
        """Add to what the name may mean: which branch runs is not known."""
        names = self.owners.get(name, self).names
        earlier = names.get(name)
        names[name] = join(earlier, meanings) if earlier else meanings

    def declare_outer(self, name: str, *, is_global: bool) -> None:
        owner = self.parent
        while owner and owner.parent and (is_global or name not in owner.names):
            owner = owner.parent
        if owner:
            self.owners[name] = owner

    def look_up(self, name: str) -> Meanings:
        scope = self.owners.get(name, self)
        while name not in scope.names:
            if scope.parent is None:
                return scope.unbound(name)
            scope = scope.parent
        return scope.names[name]

    def unbound(self, name: str) -> Meanings:
        if name == "__builtins__":
            return ("builtins",)
        found: Meanings = (name,) if name in BUILTINS else ()
        for module in self.star_modules:
            if module not in sys.modules:
                found += (f"{module}.{name}",)
            elif name in vars(sys.modules[module]):
                found = member((module,), name)
        return found


def join(first: Meanings, second: Meanings) -> Meanings:
    """Both, within bounds. Names come before strings, so that strings cannot crowd them out."""
    if not first or not second:
        return first or second
    return tuple(sorted({*first, *second}, reverse=True)[:MAX_MEANINGS])


def member(owners: Meanings, attribute: str) -> Meanings:
    return tuple([member_of(owner, attribute) for owner in owners if owner[0] != TEXT])


def member_of(owner: str, attribute: str) -> str:
    if attribute in TRANSPARENT or len(owner) > MAX_LENGTH:
        return owner
    if attribute in REEXPORTED and owner != "asyncio":
        return REEXPORTED[attribute]
    if owner in ("builtins", "sys.modules") and attribute != UNKNOWN:
        return attribute
    return f"{owner}.{attribute}"


def texts(meanings: Meanings) -> list[str]:
    return [meaning[1:] for meaning in meanings if meaning[0] == TEXT]


def text(value: str) -> Meanings:
    return (TEXT + value[:MAX_LENGTH],)
