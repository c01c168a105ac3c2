"""The image's sitecustomize: adapts a few packages to the image as they are imported.

From here it also reaches a job's subprocesses, and any version that pip installed.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The function gets the empty module, and the function that would have loaded it.
LOADERS = {
    "matplotlib.font_manager": ("sandq_fonts", "load_font_manager"),
    "matplotlib._mathtext": ("sandq_fonts", "load_mathtext"),
    "nltk.downloader": ("sandq_offline_data", "load_nltk_downloader"),
}


class HookFinder:
    @staticmethod
    def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in LOADERS:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec: Any = PathFinder.find_spec(name, path, target)
        # Other kinds of loader serve several modules.
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        home, function = LOADERS[name]
        hook, load = getattr(__import__(home), function), spec.loader.exec_module
        vars(spec.loader)["exec_module"] = lambda module: hook(module, load)
        return spec


sys.meta_path.insert(0, HookFinder)
