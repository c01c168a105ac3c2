"""Pickles numpy's arrays without a copy, and keeps a view on the memory of its array."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from operator import is_
from typing import Any

from . import rebuild

# pandas keeps its arrays near the top of what it gives to pickle.
MAX_DEPTH = 6


class Arrays:
    def __init__(self, modules: dict[str, Any]) -> None:
        self.numpy: Any = modules.get("numpy")
        self.pandas: Any = modules.get("pandas")
        # By id: views that are saved as arrays of their own.
        self.separate: dict[int, object] = {}

    def choose(self, kind: type) -> Callable[[Any], Any] | None:
        if kind is getattr(self.numpy, "ndarray", None):
            return self.reduce_array
        if kind is getattr(self.numpy, "memmap", None):
            return refuse_mapped_file
        if str(kind.__module__).partition(".")[0] == "pandas" and self.copies_on_write():
            return self.reduce_pandas
        return None

    def copies_on_write(self) -> bool:
        pandas = self.pandas
        major = int(pandas.__version__.partition(".")[0])
        return major >= 3 or (major == 2 and pandas.get_option("mode.copy_on_write") is True)

    def reduce_array(self, array: Any) -> Any:
        owner = array
        while type(owner.base) is type(array):
            owner = owner.base
        is_view = owner is not array and id(array) not in self.separate
        if is_view and array.size and is_contiguous(owner) and not owner.dtype.hasobject:
            offset = array.ctypes.data - owner.ctypes.data
            layout = array.shape, array.dtype, owner, offset, array.strides
            return rebuild.view, (layout, array.flags.writeable)
        # Times have no buffer, so numpy would copy them.
        if array.dtype.kind in "mM" and is_contiguous(array):
            return type(array).view, (self.set_apart(array.view("i8")), array.dtype)
        return NotImplemented

    def set_apart(self, view: Any) -> Any:
        self.separate[id(view)] = view
        return view

    def reduce_pandas(self, value: Any) -> Any:
        """Tables share memory until one is written to, and a pickle loses the record of that."""
        try:
            reduced = value.__reduce_ex__(5)
        except TypeError:
            return NotImplemented
        return self.with_own_arrays(reduced, MAX_DEPTH, {})

    def with_own_arrays(self, part: Any, depth: int, copies: dict[int, object]) -> Any:
        kind = type(part)
        if kind is self.numpy.ndarray:
            return copies.setdefault(id(part), self.set_apart(part.view()))
        if issubclass(kind, self.pandas.api.extensions.ExtensionArray):
            return copies.setdefault(id(part), copy(part))
        if depth == 0 or kind not in (tuple, list, dict):
            return part
        old = [*part.values()] if kind is dict else part
        new = [self.with_own_arrays(each, depth - 1, copies) for each in old]
        if all(map(is_, old, new)):
            return part
        return dict(zip(part, new)) if kind is dict else kind(new)  # noqa: B905


def is_contiguous(array: Any) -> bool:
    return bool(array.flags.c_contiguous or array.flags.f_contiguous)


def refuse_mapped_file(_: object) -> Any:
    raise TypeError("it would no longer write to its file")
