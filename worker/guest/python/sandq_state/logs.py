"""Keeps what `logging.basicConfig` and its like have set up, or a session would fall silent."""

from __future__ import annotations

import sys
from typing import Any


def read(logging: Any) -> list[Any]:
    """Each logger's settings. Handlers of other kinds are mostly a library's, which adds them."""
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    found = [
        (name, each.level, each.propagate, [*filter(None, map(describe, each.handlers))])
        for name, each in loggers.items()
        if isinstance(each, logging.Logger)
    ]
    return [each for each in found if each[1:] != (logging.NOTSET, True, [])]


def describe(handler: Any) -> tuple[Any, ...] | None:
    logging = sys.modules["logging"]
    streams = [name for name in ("stdout", "stderr") if handler_writes_to(handler, name)]
    place: tuple[str | None, ...]
    if type(handler) is logging.FileHandler:
        place = None, handler.baseFilename, handler.encoding
    elif type(handler) is logging.StreamHandler and streams:
        place = streams[0], None, None
    else:
        return None
    return (*place, handler.level, handler.formatter, handler.filters)


def handler_writes_to(handler: Any, name: str) -> bool:
    return getattr(handler, "stream", None) is getattr(sys, name)


def apply(saved: list[Any]) -> None:
    import logging

    for name, level, propagates, handlers in saved:
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = propagates
        # An import may have added them again.
        present = [each[:3] for each in map(describe, logger.handlers) if each]
        for each in handlers:
            if each[:3] not in present:
                logger.addHandler(make_handler(logging, each))


def make_handler(logging: Any, description: tuple[Any, ...]) -> Any:
    stream, path, encoding, level, formatter, filters = description
    if stream:
        handler = logging.StreamHandler(getattr(sys, stream))
    else:
        handler = logging.FileHandler(path, encoding=encoding, delay=True)
    handler.level, handler.formatter, handler.filters = level, formatter, filters
    return handler
