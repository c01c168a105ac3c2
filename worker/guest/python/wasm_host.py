"""Runs `python3 PROGRAM ARGUMENT...` in WebAssembly, which sees only the folders named here."""

import os
import signal
import sys

from wasmtime import Config, Engine, Store, WasiConfig, WasmtimeError, component  # type: ignore

HERE = os.path.dirname(__file__)
WRITABLE = ("/sandbox", "/tmp", "/home/sandbox", "/run/sandq")
READ_ONLY = {
    "/python": "/opt/sandq/library",
    HERE: HERE,
    "/usr/share/zoneinfo": "/usr/share/zoneinfo",
}
# The most that wasmtime allows.
STACK_BYTES = 2 << 20


def grants() -> WasiConfig:
    wasi = WasiConfig()
    wasi.argv = sys.argv[1:]
    wasi.inherit_env()
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    for folder in WRITABLE:
        wasi.preopen_dir(folder, folder)
    for inside, outside in READ_ONLY.items():
        wasi.preopen_dir(outside, inside, fs_mutable=False)
    return wasi


def run() -> int:
    config = Config()
    config.max_wasm_stack = STACK_BYTES
    engine = Engine(config)
    store = Store(engine)
    store.set_wasi(grants())
    linker = component.Linker(engine)
    linker.add_wasip2()
    python = component.Component.deserialize_file(engine, "/opt/sandq/python.cwasm")
    entry = linker.instantiate(store, python).get_func(store, "run")
    with open(f"{HERE}/wasm_guest.py", encoding="utf-8") as guest:
        try:
            os._exit(entry(store, guest.read()))
        except WasmtimeError as error:
            # os._exit, of whose code WASI keeps only success or failure.
            _, has_exited, status = str(error).rpartition("Exited with i32 exit status ")
            if has_exited:
                os._exit(int(status))
            print(error, file=sys.stderr)
            os._exit(128 + signal.SIGABRT)


run()
