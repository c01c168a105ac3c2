"""Answers NLTK's and tiktoken's downloads with the copies in the image."""

from hashlib import sha1
from pathlib import Path
from typing import Any

NLTK_FOLDER = Path("/usr/share/nltk_data")
TIKTOKEN_FOLDER = Path("/usr/share/tiktoken")


def load_nltk_downloader(module: Any, load: Any) -> None:
    load(module)
    download = module.download

    def download_unless_present(info_or_id: Any = None, *args: Any, **kwargs: Any) -> Any:
        present = [path.name for path in NLTK_FOLDER.glob("*/*")]
        names = info_or_id if isinstance(info_or_id, list | tuple) else [info_or_id]
        if all(name in present for name in names):
            return True
        return download(info_or_id, *args, **kwargs)

    module.download = download_unless_present


def load_tiktoken(module: Any, load: Any) -> None:
    """Its cache folder is no place for the copies: it fails if it cannot add others there."""
    load(module)
    read_file = module.read_file

    def read_copy_or_file(url: str) -> Any:
        copy = TIKTOKEN_FOLDER / sha1(url.encode()).hexdigest()
        return copy.read_bytes() if copy.exists() else read_file(url)

    module.read_file = read_copy_or_file
