"""What a snapshot keeps of a session's files, and what it costs to keep them again."""

import uuid
from contextlib import closing

import pytest

from harness.sessions import Session, ok
from harness.snapshots import bytes_added, fork, snapshot, try_fork

ODD_FILES = r"""
import os, socket
def write(path, data=b"x", mode=0o644):
    with open(path, "wb") as file:
        file.write(data)
    os.chmod(path, mode)
os.makedirs("locked/inner"), os.makedirs("empty/too"), os.makedirs("/tmp/kept")
write("plain"), write("gone"), write("blank", b""), write("tool", mode=0o4755)
write(b"odd \n\xff*\\name"), write("n" * 255), write("secret", mode=0)
write("large", os.urandom(1_300_000), 0o200), write("locked/inner/deep")
write("/tmp/kept/t"), write(os.path.expanduser("~/kept"))
with open("sparse", "wb") as file:
    file.seek(5 << 30), file.write(b"island"), file.truncate(1 << 40)
with open("small-sparse", "wb") as file:
    file.seek(300_000), file.write(b"island")
os.link("locked/inner/deep", "same"), os.link("large", "twin")
os.symlink("plain", "link"), os.symlink("/nowhere", "dangling"), os.symlink("/proc/1", "out")
os.utime("plain", ns=(1, 1_234_567_890_123_456_789)), os.utime("blank", (0, -5))
os.utime("link", (7, 7), follow_symlinks=False), os.utime("empty", (9, 9))
os.chmod("locked/inner", 0o100), os.chmod("locked", 0)
os.mkfifo("pipe"), socket.socket(socket.AF_UNIX).bind("/tmp/kept/socket")
del file
"""
# It unlocks what it looks at, so it tells the modes only once.
DESCRIBE = r"""
import hashlib, os, stat
def describe(path):
    status = os.lstat(path)
    facts = [path, oct(status.st_mode), status.st_mtime_ns]
    if stat.S_ISLNK(status.st_mode):
        print(*facts, os.readlink(path))
    elif stat.S_ISDIR(status.st_mode):
        print(*facts)
        os.chmod(path, 0o700)
        for name in sorted(os.listdir(path)):
            describe(path + b"/" + name)
    elif stat.S_ISREG(status.st_mode):
        os.chmod(path, 0o600)
        with open(path, "rb") as file:
            file.seek(5 << 30 if status.st_size > 1 << 30 else 0)
            content = hashlib.sha256(file.read(2_000_000)).hexdigest()
        print(*facts, status.st_size, status.st_blocks, status.st_nlink, content)
for path in [*sorted(os.listdir(b".")), b"/tmp/kept", b"/home/sandbox/kept"]:
    describe(path)
"""


def test_a_fork_has_the_files_as_they_were_and_does_not_report_them(sandq):
    name = uuid.uuid4().hex
    with (
        closing(Session(sandq.client()).open()) as parent,
        closing(Session(parent.client)) as child,
    ):
        ok(parent.run(ODD_FILES, outputs=[]))
        snapshot(parent, name)
        ok(parent.run("os.remove('gone')", outputs=[]))
        taken = ok(parent.step("snapshot", snapshot=name))
        assert taken["not_kept"] == ["/sandbox/pipe", "/tmp/kept/socket"]
        assert not ok(parent.run("pass", outputs=["secret", "large"]))["files"]

        assert ok(try_fork(child, name))["not_kept"] == taken["not_kept"]
        first = ok(child.run("import os; os.rename('tool', 'moved')"))
        assert ([file["path"] for file in first["files"]], first["deleted"]) == (
            ["moved"],
            ["tool"],
        )
        ok(child.run("os.rename('moved', 'tool')", outputs=[]))

        described = [ok(each.run(DESCRIBE, outputs=[]))["stdout"] for each in (parent, child)]
        assert described[0] == described[1]
        assert "locked/inner/deep" in described[1] and "gone" not in described[1]


MANY_FILES = """
import mmap, os, time
for n in range(1000):
    os.makedirs(f"src/{n % 30}", exist_ok=True)
    with open(f"src/{n % 30}/{n}", "wb") as file:
        file.write(os.urandom(10_000))
for name, size in ("large", 6 << 20), ("mapped", 4096), ("was-mapped", 4096):
    with open(name, "wb") as file:
        file.write(os.urandom(size))
def map_file(name):
    with open(name, "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[0]  # A page that is read first can be written with no fault.
    return mapping
mapping = map_file("mapped")
del file
time.sleep(0.03)
"""


def test_only_changes_are_stored_and_none_is_missed(sandq):
    name = uuid.uuid4().hex
    with closing(Session(sandq.client()).open()) as session:

        def cost_of(code: str) -> int:
            ok(session.run(code, outputs=[]))
            return bytes_added(sandq, session, name)

        assert cost_of(MANY_FILES) > 16_000_000
        assert cost_of("pass") < 50_000
        assert cost_of("open('src/7/7', 'r+b').write(b'same size')") < 1_000_000
        assert cost_of("open('src/3/new', 'w').write('new'); os.remove('src/20/20')") < 3_000_000
        assert cost_of("os.pwrite(os.open('large', os.O_WRONLY), b'middle', 3 << 20)") < 1_500_000
        cost_of("time.sleep(0.03)")
        assert cost_of("map_file('was-mapped')[:4] = b'once'") > 0
        cost_of("time.sleep(0.03)")
        assert cost_of("mapping[:4] = b'live'") > 0

        with closing(fork(session.client, name)) as child:
            starts = [child.read(path, length=4) for path in ("src/7/7", "was-mapped", "mapped")]
            assert starts == [b"same", b"once", b"live"]
            assert child.read("large", offset=3 << 20, length=6) == b"middle"
            assert bytes_added(sandq, child, name) < 1_000_000


WRITER = """
import os, subprocess, sys
with open("busy", "wb") as file:
    file.write(bytes(3 << 20))
del file
subprocess.Popen([sys.executable, "-c", '''
import os
busy, log = os.open("busy", os.O_WRONLY), os.open("log", os.O_WRONLY | os.O_CREAT)
for n in range(1 << 40):
    os.pwrite(busy, n.to_bytes(8) * (3 << 17), 0)
    os.write(log, b"%d\\\\n" % n)
''']);
"""


@pytest.mark.slow
def test_a_file_that_is_being_written_is_kept_whole_or_named(sandq):
    with closing(Session(sandq.client()).open()) as session:
        ok(session.run(WRITER, outputs=[]))
        for _ in range(5):
            name = uuid.uuid4().hex
            not_kept = ok(session.step("snapshot", snapshot=name))["not_kept"]
            assert "/sandbox/log" not in not_kept
            with closing(fork(session.client, name)) as child:
                versions = child.value("len(set(memoryview(open('busy', 'rb').read()).cast('Q')))")
                assert versions == "1" or "/sandbox/busy" in not_kept


EXTREMES = """
import os
os.mkdir("/tmp/wide")
for n in range(15_000):
    os.close(os.open(f"/tmp/wide/{n}", os.O_CREAT))
os.chdir("/tmp")
for _ in range(2100):
    os.mkdir("d"), os.chdir("d")
os.chdir("/sandbox")
"""


@pytest.mark.slow
def test_a_wide_folder_is_kept_and_a_path_that_is_too_long_is_named(sandq):
    with closing(Session(sandq.client()).open()) as session:
        ok(session.run(EXTREMES))
        name = uuid.uuid4().hex
        [lost] = ok(session.step("snapshot", snapshot=name))["not_kept"]
        assert lost.startswith("/tmp" + "/d" * 2048)
        with closing(fork(session.client, name)) as child:
            code = "len(os.listdir('/tmp/wide')), os.path.isdir('/tmp' + '/d' * 2040)"
            assert child.value(code) == "(15000, True)"
