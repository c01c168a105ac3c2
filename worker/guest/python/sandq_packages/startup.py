"""Runs as any Python in a sandbox starts, from sandq.pth in the folder that PYTHONUSERBASE names.

That file has put /.sandq/python at the end of the search path.
"""

import os
import site
import sys


def main() -> None:
    words = getattr(sys, "orig_argv", [])
    module = words[-len(sys.argv)].removeprefix("-m") if words and sys.argv[0] == "-m" else ""
    if module == "pip":
        os.execv(sys.executable, [sys.executable, "/.sandq/python/pip_command.py", *sys.argv[1:]])
    # It could not have a pip of its own. This way it has ours, and sees the packages.
    if module == "venv" and not os.path.isdir(f"{os.path.dirname(os.__file__)}/ensurepip"):
        sys.argv[1:1] = ["--without-pip", "--system-site-packages"]
    # A kernel has its own way to take in new packages.
    if "SANDQ_SESSION" in os.environ and not sys.argv[0].startswith("/.sandq/"):
        from . import finders

        del sys.path[-1]
        finders.watch_in_script(module)
    else:
        del sys.path[-1], sys.modules[__name__], sys.modules["sandq_packages"]
    restore_user_site()


def restore_user_site() -> None:
    """The program gets the folder that it would have had without that variable."""
    lent, base = site.getusersitepackages(), os.path.expanduser("~/.local")
    sys.path.remove(lent)
    site.USER_BASE, site.USER_SITE = base, lent.replace(site.getuserbase(), base)
    if os.path.isdir(site.USER_SITE) and "SANDQ_NO_USER_SITE" not in os.environ:
        site.addsitedir(site.USER_SITE)
