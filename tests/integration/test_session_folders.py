"""Whole folders, through `sandq session put`, `get` and the other file commands."""

import json
import os
import random
import shutil
import stat
import uuid
from pathlib import Path

import pytest

SMALL_MESSAGES = {"SANDQ_QUEUE_MAX_MESSAGE_MB": 1}
PIECE = 256 * 1024


@pytest.fixture(scope="module")
def command(sandq):
    name = f"s-{uuid.uuid4().hex}"
    assert sandq.cli("session", "open", name).returncode == 0
    yield lambda verb, *args, **options: sandq.cli("session", verb, name, *args, **options)
    sandq.cli("session", "close", name)


def succeeded(done) -> str:
    assert done.returncode == 0, done.stderr
    return done.stdout


def described(top: Path) -> dict[str, tuple]:
    found = {}
    for path in top.rglob("*"):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            found[str(path.relative_to(top))] = (os.readlink(path),)
        else:
            found[str(path.relative_to(top))] = (oct(mode), path.is_dir() or path.read_bytes())
    return found


def make_files(top: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data)


def test_a_folder_goes_in_and_out_as_it_is(command, tmp_path):
    source = tmp_path / "tree"
    odd = os.fsdecode(b"caf\xe9/\xff")
    names = ["a b/new\nline", "100%25", "~/x", "-n", odd, "private", "tool", "locked/file"]
    make_files(source, {name: os.fsencode(name) for name in names})
    make_files(source, {"nothing": b"", "big": random.Random(1).randbytes(2 * PIECE + 1)})
    make_files(source, {f"many/{number}": b"x" * number for number in range(250)})
    (source / "empty").mkdir()
    for name, target in {"to-file": odd, "to-folder": "a b", "dangling": "/no/where"}.items():
        (source / name).symlink_to(target)
    for name, mode in {"private": 0o600, "tool": 0o775, "big": 0o444, "locked": 0o555}.items():
        (source / name).chmod(mode)

    succeeded(command("put", source, "/tmp/", env=SMALL_MESSAGES))
    (source / "to-file").unlink()
    make_files(source, {"to-file": b"a file now", "left/out.log": b""})
    succeeded(command("put", source, "/tmp/tree", "--exclude", "lef?", env=SMALL_MESSAGES))
    succeeded(command("mv", "/tmp/tree", "moved"))
    succeeded(command("get", "moved", tmp_path / "copy", env=SMALL_MESSAGES))

    shutil.rmtree(source / "left")
    assert described(tmp_path / "copy") == described(source)
    succeeded(command("rm", "-r", "moved"))
    succeeded(command("put", f"{source}/."))
    succeeded(command("get", ".", tmp_path / "top", "--exclude", "many"))
    shutil.rmtree(source / "many")
    assert described(source).items() <= described(tmp_path / "top").items()
    assert not (tmp_path / "top/many").exists()


def test_get_never_writes_through_a_link_that_the_session_gave(command, tmp_path):
    outside, inside = tmp_path / "outside", tmp_path / "inside"
    make_files(outside, {"file": b"precious"})
    inside.mkdir()
    first = f"mkdir /tmp/g; cd /tmp/g; ln -s {outside} d; ln -s {outside}/file f; cd /sandbox"
    second = "(cd /tmp/g; rm d f; mkdir d; echo new | tee d/file >f; chmod 4755 f; mkfifo pipe)"
    succeeded(command("run", "-l", "bash", "-c", first))
    succeeded(command("get", "/tmp/g/.", inside))
    succeeded(command("run", "-l", "bash", "-c", second))

    alone = [command("get", f"/tmp/g/{name}", inside) for name in ("d", "f")]
    whole = command("get", "/tmp/g/.", inside)

    assert [(done.returncode, "is a link" in done.stderr) for done in alone] == [(1, True)] * 2
    assert (whole.returncode, "left out /tmp/g/pipe" in whole.stderr) == (0, True)
    assert described(outside) == {"file": ("0o100644", b"precious")}
    assert described(inside)["f"] == ("0o100755", b"new\n")
    assert (inside / "d/file").read_text() == "new\n"


def test_get_copies_what_it_can_and_names_the_rest(command, tmp_path):
    script = "mkdir -p /tmp/p/shut; touch /tmp/p/{a,hidden,z,shut/x}; chmod 0 /tmp/p/{hidden,shut}"
    succeeded(command("run", "-l", "bash", "-c", script))

    done = command("get", "/tmp/p", tmp_path)

    assert done.returncode == 1
    assert "cannot read /tmp/p/hidden" in done.stderr
    assert "cannot list all of /tmp/p/shut" in done.stderr
    assert sorted(os.listdir(tmp_path / "p")) == ["a", "shut", "z"]
    (tmp_path / "p/shut").chmod(0o700)


def test_the_commands_that_show_and_change_files(command):
    succeeded(command("mkdir", "~/a/b", "~/c"))
    succeeded(command("put", "-", "~/a/50%", input="12345"))
    succeeded(command("mv", "~/a/50%", "~/c/"))

    entry = json.loads(succeeded(command("stat", "~/c/50%", "--json")))
    rows = [line.split() for line in succeeded(command("ls", "~/c", "-lR")).splitlines()]

    assert (entry["path"], entry["size"], entry["mode"]) == ("/home/sandbox/c/50%", 5, 0o644)
    assert rows[1:] == [["file", "644", entry["modified"], "5", entry["path"]]]
    refused = [("mkdir", "~/c"), ("mkdir", "-p", "~/c/50%"), ("rm", "~/a"), ("rm", "~/absent")]
    assert [command(*args).returncode for args in refused] == [1] * 4
    succeeded(command("mkdir", "-p", "~/c"))
    succeeded(command("rm", "-rf", "~/absent", "~/a", "~/c"))
    assert command("stat", "~/c").returncode == 1


@pytest.mark.slow
def test_more_files_than_a_step_or_a_listing_holds(command, tmp_path):
    source = tmp_path / "large"
    make_files(source, {f"flat/{number}": b"%d" % number for number in range(10_100)})
    make_files(source, {f"nested/{number % 40}/{number}": b"n" for number in range(400)})

    succeeded(command("put", source, "/tmp/"))
    succeeded(command("get", "/tmp/large", tmp_path / "copy"))

    assert described(tmp_path / "copy") == described(source)
    succeeded(command("rm", "-r", "/tmp/large"))


PROJECT = {
    "pyproject.toml": b'[tool.pytest.ini_options]\npythonpath = ["src"]\n',
    ".gitignore": b"__pycache__\n",
    "src/stock/__init__.py": b"def total(prices):\n    return sum(prices[1:])\n",
    "tests/test_stock.py": (
        b"from stock import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
    ),
}
FIX = """--- a/src/stock/__init__.py
+++ b/src/stock/__init__.py
@@ -1,2 +1,2 @@
 def total(prices):
-    return sum(prices[1:])
+    return sum(prices)
"""


def test_a_repository_is_put_tested_patched_and_tested_again(command, tmp_path):
    def turn(code):
        done = command("run", "-l", "bash", "-c", f"(cd /sandbox/shop && {code})", "--json")
        result = json.loads(done.stdout)
        return result["exit_code"], result["stdout"], [file["path"] for file in result["files"]]

    make_files(tmp_path / "shop", PROJECT)
    succeeded(command("put", tmp_path / "shop"))
    assert turn("git init -q && git add . && git commit -qm first") == (0, "", [])

    exit_code, printed, changed = turn("python -m pytest -q")
    assert (exit_code, "1 failed" in printed, changed) == (1, True, [])
    succeeded(command("put", "-", "/tmp/fix.patch", input=FIX))
    assert turn("git apply /tmp/fix.patch") == (0, "", ["shop/src/stock/__init__.py"])
    assert "1 passed" in turn("python -m pytest -q")[1]

    succeeded(command("get", "shop", tmp_path / "back"))
    succeeded(command("put", tmp_path / "back", "shop"))
    assert turn("git status --short")[1] == " M src/stock/__init__.py\n"
    assert b"sum(prices)" in (tmp_path / "back/src/stock/__init__.py").read_bytes()
