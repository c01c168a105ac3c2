"""Finds the functions that neither sandq nor the guest's init can reach from its main.

A call from a test does not count. The compiler finds the unused static functions of .c files.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator

from c_code import OBJECTS, Symbol, c_files, code_of, global_symbols, objects_of, report

INLINE_FUNCTION = re.compile(r"\bstatic inline\b[^;{]*?(\w+)\([^;{]*\{")


def reachable_names(program: str) -> set[str]:
    """Link without libraries, and return the names that the linker kept."""
    linked = OBJECTS / f"{program}.o"
    options = ["--relocatable", "--gc-sections", "--entry=main", f"--output={linked}"]
    subprocess.run(["ld", *options, *objects_of(program)], check=True)
    return {symbol.name for symbol in global_symbols([linked]) if symbol.kind == "T"}


def unused_functions() -> Iterator[str]:
    defined: set[Symbol] = set()
    used: set[Symbol] = set()
    for program in ("sandq", "init"):
        functions = {symbol for symbol in global_symbols(objects_of(program)) if symbol.kind == "T"}
        reachable = reachable_names(program)
        defined |= functions
        used |= {function for function in functions if function.name in reachable}
    for function in sorted(defined - used):
        yield f"{function.source}: no program calls {function.name}"


def unused_inline_functions() -> Iterator[str]:
    all_code = "\n".join(code_of(path) for path in c_files("*.[ch]"))
    words = Counter(re.findall(r"\w+", all_code))
    for header in c_files("*.h"):
        for name in INLINE_FUNCTION.findall(code_of(header)):
            if words[name] == 1:
                yield f"{header}: no program calls {name}"


if __name__ == "__main__":
    report([*unused_functions(), *unused_inline_functions()])
