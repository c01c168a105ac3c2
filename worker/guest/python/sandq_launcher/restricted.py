"""The `restricted` policy: RestrictedPython's compiler and guards, and a list of modules."""

from __future__ import annotations

import atexit
import builtins
import os
import sys

from . import reports, system_exit
from .interpreter import PROGRAM, TOOLS_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, NoReturn

ModuleType = type(sys)
# RestrictedPython's own list lacks these, for fear of loops and memory, which have limits here.
MORE_BUILTINS = (
    *("all", "any", "ascii", "bin", "bytearray", "classmethod", "dict", "enumerate", "filter"),
    *("format", "frozenset", "input", "iter", "list", "map", "max", "min", "next", "object"),
    *("property", "reversed", "set", "staticmethod", "sum", "super", "type", "INPUT_DATA"),
    *("NotImplemented", "RecursionError", "TimeoutError"),
)
# What allowed modules offer for reading attributes, or evaluating text, behind the guards' back.
UNGUARDED = frozenset((
    *("Formatter", "attrgetter", "methodcaller", "get_type_hints", "ForwardRef"),
    *("singledispatch", "singledispatchmethod", "update_wrapper"),
))  # fmt: skip
IN_PLACE = {
    **{"+=": "iadd", "-=": "isub", "*=": "imul", "/=": "itruediv", "//=": "ifloordiv"},
    **{"%=": "imod", "**=": "ipow", "<<=": "ilshift", ">>=": "irshift", "@=": "imatmul"},
    **{"&=": "iand", "|=": "ior", "^=": "ixor"},
}

loaded: list[Any] = []


def allowed_modules(options: list[str]) -> list[str] | None:
    """None unless the job is restricted."""
    for option in options:
        name, _, value = option.partition("=")
        if name == "restricted":
            return value.split(",")
    return None


def is_listed(module: str, allowed: list[str]) -> bool:
    """A package does not vouch for its submodules: json.tool, for one, opens files."""
    packages = tuple(name[:-1] for name in allowed if name.endswith(".*"))
    return module in allowed or f"{module}.".startswith(packages)


def may_import(module: str, allowed: list[str]) -> bool:
    return is_listed(module, allowed) or os.path.isfile(f"/sandbox/{module}.py")


def refusal_of(module: str) -> str:
    return f"import of {module} is not allowed"


def library() -> Any:
    """Import RestrictedPython from the tools or the image, never from the job or its packages."""
    if not loaded:
        path, modules = sys.path[:], set(sys.modules)
        others = [
            folder for folder in path if folder and not folder.startswith(("/sandbox", "/deps"))
        ]
        sys.path[:] = [*others, TOOLS_FOLDER]
        try:
            loaded.append(__import__("RestrictedPython", fromlist=["Guards"]))
        finally:
            sys.path[:] = path
            for name in set(sys.modules) - modules - set(sys.builtin_module_names):
                del sys.modules[name]
    return loaded[0]


def compile_checked(source: Any, file: str) -> Any:
    base: Any = library().RestrictingNodeTransformer

    class Policy(base):  # type: ignore[misc]
        def visit_Name(self, node: Any) -> Any:
            # So that a script may end in `if __name__ == "__main__":`.
            is_harmless = node.id == "__name__" and type(node.ctx).__name__ == "Load"
            return node if is_harmless else super().visit_Name(node)

    return library().compile_restricted_exec(source, file, policy=Policy)


def refusals(tree: Any, file: str) -> list[tuple[int, str]]:
    """What RestrictedPython will not compile, as lines and messages. Changes the tree."""
    try:
        errors = compile_checked(tree, file).errors
    except ImportError as error:
        return [(1, f"RestrictedPython cannot be loaded in this image: {error}")]
    found = []
    for text in errors:
        place, _, message = text.partition(": ")
        line = place.removeprefix("Line ")
        found.append((int(line) if line.isdigit() else 1, message or text))
    return found


def compile_program(source: str | bytes, file: str) -> CodeType:
    from _ast import PyCF_ONLY_AST

    outcome = compile_checked(compile(source, file, "exec", PyCF_ONLY_AST, True), file)
    if outcome.errors:
        raise SyntaxError("; ".join(outcome.errors))
    code: CodeType = outcome.code
    return code


class Printer:
    """RestrictedPython would collect what is printed; a job's output goes to its stdout."""

    def __init__(self, _getattr: object = None) -> None:
        self._call_print = print

    def __call__(self) -> str:
        return ""


class Guards:
    def __init__(self, allowed: list[str]) -> None:
        self.allowed = allowed
        self.own_modules: dict[str, Any] = {}

    def namespace(self, name: str) -> dict[str, Any]:
        import _operator

        guards = library().Guards
        offered = {
            **library().safe_builtins,
            **{name: vars(builtins).get(name) for name in MORE_BUILTINS},
            "getattr": self.get_attribute,
            "hasattr": lambda owner, name: self.get_attribute(owner, name, self) is not self,
            "__import__": self.import_module,
            "__metaclass__": type,
            "_print_": Printer,
            "_getattr_": self.get_attribute,
            "_getitem_": _operator.getitem,
            "_getiter_": iter,
            "_write_": writable,
            "_apply_": lambda function, /, *args, **kwargs: function(*args, **kwargs),
            "_inplacevar_": lambda sign, left, right: getattr(_operator, IN_PLACE[sign])(
                left, right
            ),
            "_unpack_sequence_": guards.guarded_unpack_sequence,
            "_iter_unpack_sequence_": guards.guarded_iter_unpack_sequence,
        }
        return {"__builtins__": offered, "__name__": name}

    def get_attribute(self, owner: Any, name: str, *default: object) -> Any:
        if type(owner) is str and name == "format" and has_plain_fields(owner):
            return owner.format
        value = library().Guards.safer_getattr(owner, name, self)
        if value is self:
            return getattr(owner, name, *default)
        if isinstance(owner, ModuleType) and name in UNGUARDED:
            raise AttributeError(f"{owner.__name__}.{name} is not allowed")
        is_foreign = isinstance(value, ModuleType) and value not in self.own_modules.values()
        if is_foreign and not is_listed(value.__name__, self.allowed):
            raise AttributeError(refusal_of(value.__name__))
        return value

    def import_module(
        self,
        name: str,
        _globals: Any = None,
        _locals: Any = None,
        members: Any = (),
        level: int = 0,
    ) -> Any:
        # Only C code passes a list, as when strptime loads its helper.
        if type(members) is list:
            return __import__(name)
        if level or not may_import(name, self.allowed):
            raise ImportError(refusal_of(name))
        if os.path.isfile(f"/sandbox/{name}.py"):
            return self.own_module(name)
        module = __import__(name, fromlist=members or ())
        for member in members or ():
            self.get_attribute(module, member, None)
        return module

    def own_module(self, name: str) -> Any:
        if name not in self.own_modules:
            module = self.own_modules[name] = ModuleType(name)
            vars(module).update(self.namespace(name))
            execute(f"/sandbox/{name}.py", vars(module))
        return self.own_modules[name]


def has_plain_fields(template: str) -> bool:
    """Whether str.format would read no attribute or item of its arguments."""
    fields = [part.partition("}")[0].partition(":")[0] for part in template.split("{")[1:]]
    return not any("." in field or "[" in field for field in fields)


def writable(target: object) -> object:
    if isinstance(target, ModuleType):
        raise TypeError("a module cannot be changed")
    return target


def namespace(allowed: list[str]) -> dict[str, Any]:
    return Guards(allowed).namespace("__main__")


def execute(path: str, variables: dict[str, Any]) -> None:
    with open(path, "rb") as file:
        code = compile_program(file.read(), path)
    exec(code, variables)


def run(allowed: list[str], main: dict[str, object]) -> NoReturn:
    """Run the program here and exit, since the interpreter would run it without the guards."""
    variables = namespace(allowed)
    code = 0
    try:
        execute(PROGRAM, variables)
    except SystemExit as request:
        system_exit.print_message(request)
        code = system_exit.exit_code(request)
    except BaseException as error:
        code = 1
        reports.write("exception.json", reports.describe(error))
        print_exception(error)
    if "result" in variables:
        main["result"] = variables["result"]
    # Otherwise the launcher's handler would take the program for finished, and exit with 0.
    main["__file__"] = PROGRAM
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def print_exception(error: BaseException) -> None:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
