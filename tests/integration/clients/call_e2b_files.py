"""Uses a sandbox's files through E2B's SDK, and prints what it saw."""

import asyncio
import io
import json
import os

from e2b import AsyncSandbox, Sandbox

LARGE = os.urandom(2_500_000)
NAMES = ['q"uote.txt', "back\\slash", "ü ñ;=%41.txt", "/tmp/elsewhere"]


def failure(call, *args, **options):
    try:
        call(*args, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def transfers(files):
    files.write("form", LARGE)
    files.write("stream", io.BytesIO(LARGE))
    files.write("zipped", LARGE, gzip=True)
    written = files.write_files([{"path": name, "data": name} for name in NAMES])
    return {
        "large": [files.read(name, "bytes") == LARGE for name in ("form", "stream", "zipped")],
        "streamed": b"".join(files.read("form", "stream")) == LARGE,
        "paths": [each.path for each in written],
        "named": [files.read(name) for name in NAMES] == NAMES,
    }


def folders(files):
    files.write("a/b/c.txt", "text")
    info = files.rename("a/b/c.txt", "~/a/d/../e.txt")
    seen = {
        "made": [files.make_dir(path) for path in ("a/new", "a/new", "/home/user", "/tmp")],
        "info": [info.name, info.path, info.type.value, info.size, info.permissions],
        "listed": [[each.path, each.type.value] for each in files.list("/home/user/a", depth=2)],
    }
    files.remove("a")
    files.remove("a")
    return seen | {"exists": [files.exists("a"), files.exists("form")]}


def failures(files):
    return {
        "read": failure(files.read, "absent"),
        "info": failure(files.get_info, "absent"),
        "rename": failure(files.rename, "absent", "b"),
        "list": failure(files.list, "form"),
        "make_dir": failure(files.make_dir, "form"),
        "folder": failure(files.read, "/tmp"),
        "outside": failure(files.write, "/etc/a", ""),
        "root": failure(files.write, "a", "", user="root"),
        "root_list": failure(files.list, ".", user="root"),
        "watch": failure(files.watch_dir, "."),
    }


async def round_trip():
    sandbox = await AsyncSandbox.create()
    await sandbox.files.write("a", LARGE)
    seen = await sandbox.files.read("a", "bytes") == LARGE and await sandbox.files.exists("a")
    await sandbox.kill()
    return seen


sandbox = Sandbox.create()
report = {each.__name__: each(sandbox.files) for each in (transfers, folders, failures)}
report["url"] = sandbox.download_url("form")
sandbox.kill()
report["dead"] = [failure(sandbox.files.read, "form"), failure(sandbox.files.exists, "form")]
report["async"] = asyncio.run(round_trip())
print(json.dumps(report))
