"""An unpickler that goes on after an object has failed, and knows what held that object.

pickle's fast one cannot: the rest of its memo would be missing, or out of place.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, ClassVar

from .crashes import LoadCrashes
from .losses import Losses
from .stalls import Progress, Stalled

# How many operands each takes off the stack. None is all since the last mark.
MAKE_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3, pickle.TUPLE: None}
MAKE = {
    **MAKE_TUPLES,
    **{pickle.REDUCE: 2, pickle.NEWOBJ: 2, pickle.NEWOBJ_EX: 3, pickle.STACK_GLOBAL: 2},
    pickle.FROZENSET: None,
}
# These change the object that is below their operands.
CHANGE = {
    **{pickle.BUILD: 1, pickle.APPEND: 1, pickle.SETITEM: 2},
    **{pickle.APPENDS: None, pickle.SETITEMS: None, pickle.ADDITEMS: None},
}
# These run the code of an object, or of a module.
CALLS = (pickle.REDUCE, pickle.BUILD, pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.STACK_GLOBAL)
USUAL: Any = pickle._Unpickler.dispatch


def guarded(opcode: bytes, count: int | None) -> Callable[[Any], None]:
    return lambda unpickler: unpickler.step(opcode, count)


class CarefulUnpickler(pickle._Unpickler):
    stack: list[Any]
    metastack: list[list[Any]]

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.file = file
        self.losses = Losses()
        self.last_arguments: Any = ()
        self.crashes = LoadCrashes()
        self.steps = 0
        # The ids of the classes and functions that have stalled, or crashed an earlier try.
        self.stalling: set[int] = set()

    def load(self) -> Any:
        record = super().load()
        # The same stands before the first record.
        if record is None and self.steps:
            self.crashes.close()
        return record

    def step(self, opcode: bytes, count: int | None) -> None:
        Progress.idle_s = 0
        self.steps += 1
        stack = self.metastack[-1] if count is None else self.stack
        height = len(stack) - (count or 0)
        depth = len(self.metastack) - (count is None)
        parts = self.stack[:] if count is None else stack[height:]
        if opcode == pickle.REDUCE:
            self.last_arguments = parts[1]
        needed = [stack[height - 1], *parts] if opcode in CHANGE else parts
        is_hopeless = opcode not in MAKE_TUPLES and any(each in self.losses for each in needed)
        if not is_hopeless and self.run(opcode, needed):
            for part in parts:
                self.losses.link(part, stack[-1])
            return
        del stack[height:], self.metastack[depth:]
        self.stack, self.append = stack, stack.append
        if opcode in MAKE:
            stack.append(object())
        self.losses.add(stack[-1])

    def run(self, opcode: bytes, needed: list[object]) -> bool:
        subject = needed[0] if needed else None
        actor = id(type(subject) if opcode == pickle.BUILD else subject)
        if opcode in (pickle.BUILD, pickle.REDUCE) and actor in self.stalling:
            return False
        if opcode in CALLS:
            if self.steps in self.crashes.places or self.crashes.gives_up_on(self.steps):
                self.stalling.add(actor)
                return False
            self.crashes.mark(self.steps)
        try:
            USUAL[opcode[0]](self)
        except (KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            if isinstance(error, Stalled):
                self.stalling.add(actor)
            return False
        return True

    def load_pop(self) -> None:
        """A function that sets an object's state is called with both, and its result dropped."""
        arguments, result = self.last_arguments, self.stack[-1:]
        USUAL[pickle.POP[0]](self)
        if type(arguments) is tuple and arguments and self.stack and arguments[0] is self.stack[-1]:
            for part in arguments, *result:
                self.losses.link(part, arguments[0])

    def load_bytearray(self) -> None:
        """A large one lies outside the frames, where the usual way would copy it."""
        space = bytearray(int.from_bytes(self.read(8), "little"))  # type: ignore[attr-defined]
        frame = self._unframer.current_frame  # type: ignore[attr-defined]
        got = frame.readinto(space) if frame else 0
        if got + self.file.readinto(memoryview(space)[got:]) != len(space):
            raise EOFError("they end too soon")
        self.append(space)

    dispatch: ClassVar[Any] = {
        **USUAL,
        **{opcode[0]: guarded(opcode, count) for opcode, count in {**MAKE, **CHANGE}.items()},
        pickle.POP[0]: load_pop,
        pickle.BYTEARRAY8[0]: load_bytearray,
    }
