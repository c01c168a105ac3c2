"""Compile the component to machine code, for any processor of this architecture."""

import platform
import sys

from wasmtime import Config, Engine  # type: ignore[import-not-found]
from wasmtime.component import Component  # type: ignore[import-not-found]

config = Config()
config.target = f"{platform.machine()}-unknown-linux-gnu"
sys.stdout.buffer.write(Component.from_file(Engine(config), sys.argv[1]).serialize())
