"""The manual's links lead somewhere, and every page can be found. These tests use no service."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/**/*.md"))


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page: Path) -> Iterator[tuple[str, Path, str]]:
    """Each link as it is written, with the file and the anchor that it names."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\(([^)\s]+)\)", without_code):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def source_files() -> Iterator[Path]:
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [
            name
            for name in subfolders
            if name == ".ci" or not (name.startswith(".") or name in ("build", "__pycache__"))
        ]
        yield from (path for name in names if (path := Path(folder, name)).is_file())


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in (README, *PAGES)
        for link, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in relative_links(README)}
    assert [str(page.relative_to(ROOT)) for page in PAGES if page not in linked] == []


def test_every_page_that_the_source_names_exists():
    missing = [
        f"{file.relative_to(ROOT)}: {name}"
        for file in source_files()
        for name in re.findall(r"(?<![\w/])docs/[a-z0-9/-]+\.md", file.read_text(errors="replace"))
        if not (ROOT / name).exists()
    ]
    assert missing == []
