"""The launcher's parts in C, which lie beside this package. An image without ctypes lacks them."""

from __future__ import annotations

from .interpreter import LAUNCHER_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import PyDLL


def load() -> PyDLL | None:
    try:
        from ctypes import PyDLL, c_void_p, py_object

        loaded = PyDLL(f"{LAUNCHER_FOLDER}/launcher.so")
    except (ImportError, OSError):
        return None
    loaded.sandq_install.argtypes = [py_object] * 3
    loaded.sandq_use_huge_pages.argtypes = [c_void_p] * 2
    return loaded


library = load()
