"""Writing, reading and listing a session's files."""

import random
from contextlib import closing

import pytest

from harness.blobs import name_of
from harness.sessions import Session, content, ok, refusal

MIB = 1 << 20
# The job's user may write there, and steps may not.
OWN = "/run/sandq/made-by-test"


@pytest.fixture(scope="module")
def shared(sandq):
    with closing(Session(sandq.client()).open(limits={"disk_mb": 32})) as session:
        yield session


@pytest.fixture
def session(shared):
    shared.bash("rm -rf /sandbox/* /tmp/*")
    return shared


def test_what_is_written_can_be_run_read_and_listed(session):
    ok(session.write("bin/hello", b"#!/bin/sh\necho hi", executable=True))
    ok(session.write("/sandbox/empty", b""))

    assert session.bash("bin/hello; ln -s empty link; mkfifo pipe") == "hi\n"
    assert [
        content(file) for file in session.step("read", paths=["bin/hello", "link"])["files"]
    ] == [b"#!/bin/sh\necho hi", b""]
    listed = [(file["path"], file["type"]) for file in session.step("list")["files"]]
    assert listed == [("bin", "folder"), ("empty", "file"), ("link", "link"), ("pipe", "other")]
    for path in ("bin", "bin/hello"):
        (file,) = ok(session.step("list", path=path))["files"]
        assert (file["path"], file["size"], "content_base64" in file) == ("bin/hello", 17, False)


def test_an_offset_keeps_the_rest_and_no_offset_replaces_it(session):
    ok(session.write("f", b"abcdef"))

    ok(session.write("f", b"X", offset=0))
    ok(session.write("f", b"Y", offset=7))

    assert session.read("f") == b"Xbcdef\0Y"
    assert session.read("f", offset=2, length=3) == b"cde"
    assert session.read("f", offset=99) == b""
    ok(session.write("f", b"z"))
    assert session.read("f") == b"z"


def test_a_file_larger_than_a_message_travels_in_pieces(session):
    data = random.Random(1).randbytes(16 * MIB + 1)
    offsets = range(0, len(data), 8 * MIB)

    for at in offsets:
        ok(session.write("big", data[at : at + 8 * MIB], offset=at))

    whole = session.step("read", paths=["big"])
    assert (whole["files"][0]["size"], whole["files"][0]["blob"]) == (len(data), name_of(data))
    assert whole["truncated"] == []
    assert b"".join(session.read("big", offset=at, length=8 * MIB) for at in offsets) == data


def test_a_turn_returns_only_the_files_that_it_changed(session):
    def changed(code, **fields):
        return [file["path"] for file in ok(session.run(code, **fields))["files"]]

    for _ in range(20):
        ok(session.write("given", b"1"))
        assert changed("open('a', 'w').close()") == ["a"]
        assert changed("open('b', 'w').close()", files=[{"path": "c", "content": ""}]) == ["b"]
        assert changed("open('a', 'w').close()", outputs=[]) == []
        assert changed("1") == []


@pytest.mark.parametrize("path", ["../tmp/x", "a/../../tmp/x", "/sandbox/../tmp"])
def test_a_path_that_climbs_out_of_the_working_folder_is_invalid(session, path):
    steps = [
        session.write(path, b""),
        session.step("read", paths=[path]),
        session.step("list", path=path),
    ]

    assert [refusal(step) for step in steps] == [("invalid", "invalid_job")] * 3


@pytest.mark.parametrize(
    ("op", "path"),
    [
        *[(op, path) for op in ("read", "write") for path in ("file", "folder/outside", "chain")],
        ("write", "folder/new"),
        ("write", "folder/deeper/new"),
        ("write", "dangling"),
        ("list", "folder"),
    ],
)
def test_a_link_into_one_of_sandqs_own_folders_is_refused(session, op, path):
    session.bash(
        f"mkdir -p {OWN}; echo -n kept >{OWN}/outside; ln -s {OWN}/outside file;"
        f"ln -s ..{OWN} folder; ln -s file chain; ln -s {OWN}/absent dangling"
    )

    if op == "write":
        result = session.write(path, b"changed")
    else:
        result = session.step(op, **({"paths": [path]} if op == "read" else {"path": path}))

    assert refusal(result) == ("invalid", "file_refused")
    assert "a link on that path" in result["error"]["message"]
    assert session.bash(f"ls {OWN}; cat {OWN}/outside") == "outside\nkept"


SWAPPER = """import ctypes, os, threading, time
stop = threading.Event()
def swap():
    while not stop.is_set():
        ctypes.CDLL(None).renameat2(-100, b"d", -100, b"other", 2)  # RENAME_EXCHANGE
        time.sleep(0.0001)
swapper = threading.Thread(target=swap)
swapper.start()"""


def test_a_folder_that_keeps_turning_into_a_link_never_leads_outside(session):
    session.bash(f"mkdir -p d {OWN}; echo -n in >d/f; echo -n out >{OWN}/f; ln -s {OWN} other")
    session.value(SWAPPER)
    seen = []

    while len(seen) < 100 or len(set(seen)) < 2:
        assert len(seen) < 3000, "the swap never showed"
        session.write("d/f", b"in")
        read = session.step("read", paths=["d/f"])
        seen.append(content(read["files"][0]) if read["files"] else read["error"]["code"])

    session.value("stop.set(); swapper.join()")
    assert set(seen) == {b"in", "file_refused"}
    assert session.bash(f"cat {OWN}/f; rm {OWN}/f") == "out"


def test_a_full_disk_refuses_the_write_and_the_session_goes_on(session):
    session.run("head -c 99M /dev/zero >filler", language="bash", outputs=[])

    result = session.write("more", bytes(MIB))

    assert refusal(result) == ("invalid", "file_refused")
    assert "limits.disk_mb" in result["error"]["message"]
    session.value("import os; os.remove('filler')")
    ok(session.write("more", bytes(MIB)))
