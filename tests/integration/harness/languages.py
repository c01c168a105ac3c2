"""The languages whose images are built on request, and the programs that test each of them."""

import re
import subprocess
from functools import cache

import pytest
import tomllib

from .paths import ROOT

# The images of the ordinary run. `make test-languages` tests the others.
QUICK = ("c", "cpp")
PROGRAMS = {
    path.stem: tomllib.loads(path.read_text())
    for path in sorted((ROOT / "tests/integration/languages").glob("*.toml"))
}


def language_param(language, *values, name=None):
    marks = [] if language in QUICK else pytest.mark.slow
    return pytest.param(language, *values, marks=marks, id=name or language)


def on_image(name: str) -> str:
    return f'image = "sandq.local/{name}";'


def only_languages(**rows: str) -> str:
    """Settings with those rows of `languages`, and no image for the others, whatever is built."""
    files = [ROOT / "config/languages.cfg", *(ROOT / "config/languages").glob("*.cfg")]
    tables = "".join(path.read_text() for path in files)
    names = re.findall(r"^    (\S+) = {\n(?:        .*\n)*?        image =", tables, re.MULTILINE)
    versions = re.findall(r"^    (\S+) = {\n        language =", tables, re.MULTILINE)
    unbuilt = {name: on_image("unbuilt") for name in names if name not in versions}
    text = "".join(f"{name} = {{ {row} }};" for name, row in (unbuilt | rows).items())
    more = "".join(f"{name} = {{ {on_image('unbuilt')} }};" for name in versions)
    return f"languages = {{ {text} }}; versions = {{ {more} }};"


def only_default_languages() -> str:
    return only_languages(**dict.fromkeys(("python", "javascript", "typescript", "bash"), ""))


@cache
def build_image(name):
    subprocess.run([ROOT / "scripts/dev", "image", name], check=True, timeout=3000)
