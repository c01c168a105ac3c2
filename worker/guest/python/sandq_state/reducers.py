"""How each kind of object is pickled, where pickle and cloudpickle would lose or change it."""

from __future__ import annotations

import abc
import copyreg
import dis
import enum
import functools
import gc
import importlib
import io
import marshal
import pickle
import re
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterator
from itertools import chain
from operator import methodcaller
from typing import Any

from sandq_launcher.dependencies import is_jobs_own
from sandq_launcher.import_hooks import file_of
from sandq_session import notebook

from . import arrays, rebuild
from .rebuild import Call
from .stalls import Progress, Stalled

try:
    lent: Any = importlib.import_module(f"{__package__}.lent_cloudpickle")
except OSError:
    lent = None

Reduce = Callable[[Any], Any]

HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8
# This one has no references, whose use depends on counts that change.
MARSHAL_VERSION = 2
STREAMS = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")
FILES = (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__type_params__"),
)
# These must be there as a class is made, or cannot be set later.
FIRST_MEMBERS = ("__module__", "__slots__", "__orig_bases__", "__name__", "__class__", "__dict__")
PLAIN_METACLASSES = (object, type, abc.ABCMeta, enum.EnumMeta)


class Reducer:
    def __init__(self, modules: dict[str, Any]) -> None:
        self.modules = modules
        # By the id of a function's globals: the dictionary that is saved for them.
        self.scopes = {
            id(each): each for each in vars(notebook.main).values() if type(each) is dict
        }
        self.scopes[id(vars(notebook.main))] = vars(notebook.main)
        self.table: dict[Any, Reduce] = {
            **(lent.Pickler.dispatch_table if lent else copyreg.dispatch_table),
            **BY_TYPE,
        }
        self.for_type: dict[int, tuple[type, Reduce]] = {}
        self.last_type: type = object
        self.arrays = arrays.Arrays(modules)

    def override(self, value: object) -> Any:
        Progress.idle_s = 0
        self.last_type = kind = type(value)
        if id(kind) not in self.for_type:
            self.for_type[id(kind)] = kind, self.choose(kind)
        return self.for_type[id(kind)][1](value)

    def succeeds(self, action: Callable[..., object], *args: object) -> bool:
        Progress.idle_s = 0
        try:
            action(*args)
        except MemoryError:
            raise
        except Stalled:
            # Each of many such objects would cost the same wait.
            if self.last_type.__flags__ & HEAP_TYPE and not issubclass(self.last_type, type):
                self.for_type[id(self.last_type)] = self.last_type, refuse
        except BaseException:
            return False
        else:
            return True
        return False

    def add_parts(self, whole: Any, parts: list[object]) -> None:
        """What a pickler would go on to."""
        kind = type(whole)
        if kind in (list, tuple, set, frozenset):
            parts += whole
        elif kind is dict:
            parts += chain(whole, whole.values())
        elif kind not in (bytearray, pickle.PickleBuffer):
            reduced = self.override(whole)
            if reduced is NotImplemented and not isinstance(whole, (type, types.FunctionType)):
                reduced = self.table[kind](whole) if kind in self.table else whole.__reduce_ex__(5)
            if isinstance(reduced, tuple):
                parts += chain(reduced[:3], *[items or () for items in reduced[3:5]])
            else:
                pickle.dumps(whole, 5)

    def choose(self, kind: type) -> Reduce:
        if issubclass(kind, type):
            return self.reduce_class
        if issubclass(kind, types.ModuleType):
            return self.reduce_module
        if kind is types.FunctionType:
            return self.reduce_function
        if kind is type(functools.lru_cache(print)):
            return self.reduce_cached_function
        if issubclass(kind, enum.Enum) and self.is_rebuilt(kind):
            return reduce_enum_member
        if hasattr(kind, "fileno") and not issubclass(kind, (io.StringIO, io.BytesIO)):
            return reduce_file
        if issubclass(kind, BaseException) and would_run_init(kind):
            return lambda error: (rebuild.exception, (kind, error.args), vars(error))
        if kind is type(notebook.shell):
            return lambda _: (notebook.get_ipython, ())
        return self.keeping_singletons(kind, self.arrays.choose(kind) or as_usual)

    def keeping_singletons(self, kind: type, reduce: Reduce) -> Reduce:
        """Such as os.environ, and the generator behind `from random import randint`."""
        name = kind.__module__
        module = self.modules.get(name)
        if not self.is_importable(module) or name in ("__main__", "builtins"):
            return reduce
        if file_of(module) and is_jobs_own(file_of(module)):
            return reduce
        known = {id(each): key for key, each in vars(module).items() if type(each) is kind}
        if not known:
            return reduce
        return lambda value: (
            (rebuild.singleton, (kind, known[id(value)])) if id(value) in known else reduce(value)
        )

    def is_importable(self, module: Any) -> bool:
        name = getattr(module, "__name__", "")
        return self.modules.get(name) is module and (
            name == "__main__" or "." in name or getattr(module, "__spec__", None) is not None
        )

    def has_name(self, value: Any) -> bool:
        """Whether a new interpreter finds it by an import."""
        module = sys.modules.get(value.__module__)
        if module is None or value.__module__ == "__main__":
            return False
        try:
            return functools.reduce(getattr, value.__qualname__.split("."), module) is value
        except AttributeError:
            return False

    def is_rebuilt(self, cls: type) -> bool:
        metaclasses: Any = type(cls).__mro__
        return (
            cls.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE
            and not self.has_name(cls)
            and all(each in PLAIN_METACLASSES or not self.has_name(each) for each in metaclasses)
        )

    def reduce_module(self, module: Any) -> Any:
        """After `import xml.dom`, the variable is `xml`."""
        if not self.is_importable(module):
            return refuse(module)
        prefix = f"{module.__name__}."
        inner = [name for name in self.modules if name.startswith(prefix) and "._" not in name]
        return rebuild.module, (module.__name__, sorted(inner))

    def reduce_function(self, function: Any) -> Any:
        """cloudpickle would give it a copy of its globals, and cells that nothing shares."""
        if self.has_name(function):
            return NotImplemented
        scope, needed = self.scope_of(function)
        names = [name for name in FUNCTION_ATTRIBUTES if hasattr(function, name)]
        state = {name: getattr(function, name) for name in names}, needed
        args = function.__code__, scope, function.__closure__
        return rebuild.function, args, state, None, None, rebuild.fill_function

    def scope_of(self, function: Any) -> tuple[object, dict[str, object]]:
        """What stands for its globals, and what must be added to that."""
        scope = function.__globals__
        module = self.modules.get(scope.get("__name__"))
        if self.scopes.get(id(scope)) is scope:
            return scope, {}
        if getattr(module, "__dict__", None) is scope:
            return Call(vars, module), {}
        # Libraries make functions with `exec`, in a copy of some large namespace.
        needed = {name: scope[name] for name in global_names(function.__code__) if name in scope}
        return self.scopes.setdefault(id(scope), {}), needed

    def reduce_cached_function(self, cached: Any) -> Any:
        if self.has_name(cached):
            return NotImplemented
        state = {name: each for name, each in vars(cached).items() if name != "cache_parameters"}
        return rebuild.cached_function, (cached.__wrapped__, cached.cache_parameters()), state

    def reduce_class(self, cls: Any) -> Any:
        """cloudpickle would drop slots and an enum's attributes, and run its hooks again."""
        if self.has_name(cls):
            return NotImplemented
        if not self.is_rebuilt(cls):
            is_foreign = cls.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE
            return lent._class_reduce(cls) if is_foreign else reduce_builtin_type(cls)
        members = {name: each for name, each in vars(cls).items() if not is_implicit(cls, name)}
        first = {name: members.pop(name) for name in FIRST_MEMBERS if name in members}
        first["__qualname__"] = cls.__qualname__
        # An instance among the other members needs such methods as __hash__ and __new__.
        special = [name for name, each in members.items() if name[:2] == "__" and is_method(each)]
        methods = Call(rebuild.set_members, cls, {name: members.pop(name) for name in special})
        registry = abc._get_dump(cls)[0] if isinstance(cls, abc.ABCMeta) else ()  # type: ignore[attr-defined]
        state = methods, members, [each() for each in registry if each()]
        args = type(cls), cls.__name__, cls.__bases__, first
        return rebuild.empty_class, args, state, None, None, rebuild.fill_class


def as_usual(_: object) -> Any:
    return NotImplemented


def refuse(value: object) -> Any:
    raise pickle.PicklingError(f"cannot keep a {type(value).__name__}")


def global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith(("_GLOBAL", "_GLOBALS", "_NAME")):
            yield instruction.argval
        elif type(instruction.argval) is types.CodeType:
            yield from global_names(instruction.argval)


def is_implicit(cls: type, name: str) -> bool:
    member = vars(cls)[name]
    descriptors = types.MemberDescriptorType, types.GetSetDescriptorType
    return name == "_abc_impl" or (type(member) in descriptors and member.__objclass__ is cls)


def is_method(member: object) -> bool:
    return type(member) in (types.FunctionType, staticmethod, classmethod)


def would_run_init(error_type: Any) -> bool:
    """pickle would give it the arguments that it passed on, and not those that it got."""
    return (
        error_type.__reduce__ is BaseException.__reduce__
        and error_type.__reduce_ex__ is object.__reduce_ex__
        and is_method(error_type.__init__)
    )


def reduce_builtin_type(cls: type) -> Any:
    if cls in (type(None), type(...), type(NotImplemented)):
        return NotImplemented
    names = [name for name, each in vars(types).items() if each is cls]
    return (getattr, (types, names[0])) if names else refuse(cls)


def reduce_enum_member(member: Any) -> Any:
    base = member._member_type_
    args = () if base is object else base.__getnewargs__(member)
    return base.__new__, (type(member), *args), vars(member)


def reduce_file(file: Any) -> Any:
    """cloudpickle would turn it into a StringIO, and some keep their descriptor's mere number."""
    for name in STREAMS:
        if getattr(sys, name, None) is file:
            return getattr, (sys, name)
    # As every `with open(...) as f` leaves one.
    if type(file) in FILES and file.closed:
        return rebuild.closed_file, (file.name, file.mode, getattr(file, "encoding", None))
    return refuse(file)


def reduce_cell(cell: Any) -> Any:
    try:
        state = {"cell_contents": cell.cell_contents}
    except ValueError:
        return types.CellType, ()
    return types.CellType, (), state, None, None, rebuild.set_attributes


def reduce_match(match: re.Match[Any]) -> Any:
    for method in "search", "match", "fullmatch":
        for start in match.pos, match.start():
            call = methodcaller(method, match.string, start, match.endpos)
            if (again := call(match.re)) and again.regs == match.regs:
                return call, (match.re,)
    return refuse(match)


def reduce_type_alias(alias: Any) -> Any:
    kind: Any = type(alias)
    make = functools.partial(kind, type_params=alias.__type_params__)
    return make, (alias.__name__, alias.__value__)


def view_of(method: str) -> Reduce:
    """It stays a view of the same dictionary."""
    return lambda view: (methodcaller(method), (gc.get_referents(view)[0],))


BY_TYPE: dict[Any, Reduce] = {
    # cloudpickle would drop its file's name, by which tracebacks find the source.
    types.CodeType: lambda code: (marshal.loads, (marshal.dumps(code, MARSHAL_VERSION),)),
    types.CellType: reduce_cell,
    types.MappingProxyType: lambda proxy: (type(proxy), (gc.get_referents(proxy)[0],)),
    type({}.keys()): view_of("keys"),
    type({}.values()): view_of("values"),
    type({}.items()): view_of("items"),
    memoryview: refuse,
    re.Match: reduce_match,
    functools.cached_property: lambda each: (type(each), (each.func,), {"attrname": each.attrname}),
    weakref.WeakKeyDictionary: lambda each: (type(each), (dict(each),)),
    weakref.WeakValueDictionary: lambda each: (type(each), (dict(each),)),
    typing.NewType: lambda each: (object.__new__, (type(each),), vars(each)),
    getattr(typing, "TypeAliasType", None): reduce_type_alias,
}
