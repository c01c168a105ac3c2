"""The cloudpickle that sandq lends, under this name, so that it never meets the session's own."""

import sys
from importlib.machinery import SourceFileLoader

from sandq_launcher.import_hooks import LENT_FOLDER, WithoutOwnModules

with WithoutOwnModules():
    SourceFileLoader(__name__, f"{LENT_FOLDER}/cloudpickle/cloudpickle.py").exec_module(
        sys.modules[__name__]
    )

# A class would get a random id, and so other bytes at each save.
globals()["_get_or_create_tracker_id"] = lambda _: None
