"""Answers NLTK's downloads with the copies in the image."""

from pathlib import Path
from typing import Any

NLTK_FOLDER = Path("/usr/share/nltk_data")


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
