"""E2B's files: through its SDK, and with bodies that the SDK never sends."""

import gzip
import hashlib
import http.client
import os
import random
import re
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import Deployment
from harness.e2b import Sandbox, run_sdk
from harness.gateway import Answer, Gateway
from harness.sessions import Session, ok, start_worker

RAW = {"Content-Type": "application/octet-stream"}
GZIP = RAW | {"Content-Encoding": "gzip"}
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
MIB = 1 << 20
SMALL_DISK = "e2b = { templates = { base = { limits = { disk_mb = 32; }; }; }; };"


def start(deployment, config: str | None = None) -> Gateway:
    start_worker(deployment, config)
    gateway = Gateway(deployment, config=config)
    gateway.wait_for_log("connected to the broker")
    gateway.deployment = deployment
    return gateway


@pytest.fixture(scope="module")
def gateway(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("e2b-files"))) as deployment:
        yield start(deployment, SMALL_DISK)


@pytest.fixture(scope="module")
def sdk(gateway):
    return run_sdk(gateway, "call_e2b_files.py")


@pytest.fixture(scope="module")
def sandbox(gateway, sdk):
    created = Sandbox.create(gateway)
    yield created
    created.kill()


@pytest.fixture(scope="module")
def session(gateway, sandbox):
    """The same sandbox, by way of the broker."""
    query = "SELECT tenant, name FROM sessions ORDER BY opened_run DESC LIMIT 1"
    [(tenant, name)] = gateway.deployment.sql(query)
    return Session(gateway.deployment.client(), name, tenant=tenant)


def url(path: str) -> str:
    return f"/files?path={quote(path)}"


def form(files: dict[str, bytes], field: str = "file") -> bytes:
    heading = '--edge\r\nContent-Disposition: form-data; name="{}"; filename="{}"\r\n\r\n'
    parts = (heading.format(field, name).encode() + data + b"\r\n" for name, data in files.items())
    return b"".join(parts) + b"--edge--\r\n"


def rpc(sandbox, method: str, **message) -> Answer:
    headers = {"Content-Type": "application/json"}
    return sandbox.call("POST", f"/filesystem.Filesystem/{method}", message, headers)


def test_the_sdk_writes_and_reads_in_each_form(sdk):
    names = ['q"uote.txt', "back\\slash", "ü ñ;=%41.txt"]
    assert sdk["transfers"] == {
        "large": [True, True, True],
        "streamed": True,
        "paths": [f"/home/user/{name}" for name in names] + ["/tmp/elsewhere"],
        "named": True,
    }
    assert sdk["async"] is True


def test_the_sdk_makes_moves_lists_and_removes(sdk):
    top = "/home/user/a"
    assert sdk["folders"] == {
        "made": [True, False, False, False],
        "info": ["e.txt", f"{top}/e.txt", "file", 4, "-rw-r--r--"],
        "listed": [[f"{top}/b", "dir"], [f"{top}/e.txt", "file"], [f"{top}/new", "dir"]],
        "exists": [False, True],
    }


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        ("read", "FileNotFound", "absent"),
        ("info", "FileNotFound", "absent"),
        ("rename", "FileNotFound", "absent"),
        ("list", "InvalidArgument", "is not a folder"),
        ("make_dir", "InvalidArgument", "exists"),
        ("folder", "InvalidArgument", "is a folder"),
        ("outside", "Sandbox", "working folder"),
        ("root", "InvalidArgument", "no root"),
        ("root_list", "InvalidArgument", "no root"),
        ("watch", "Sandbox", "watch_dir"),
    ],
)
def test_a_failure_becomes_the_sdks_exception(sdk, call, exception, words):
    assert sdk["failures"][call].startswith(f"{exception}Exception: ")
    assert words in sdk["failures"][call]


def test_a_dead_sandbox_is_not_taken_for_a_missing_file(sdk):
    assert [text.partition(":")[0] for text in sdk["dead"]] == ["SandboxNotRunningException"] * 2


def test_a_signed_url_is_refused_by_name(gateway, sdk):
    answer = gateway.get(sdk["url"].removeprefix(gateway.url), key=None)
    assert answer.status == 501 and "download_url" in answer.json["message"]


def test_files_need_the_sandboxs_token(sandbox):
    stranger = Sandbox(sandbox.gateway, sandbox.id, "0" * len(sandbox.token))
    assert stranger.call("POST", url("theirs"), b"a", RAW).status == 401
    assert stranger.call("GET", url("theirs")).status == 401
    assert rpc(stranger, "ListDir", path=".").status == 401
    assert sandbox.call("GET", url("theirs")).status == 404


def test_a_form_gives_the_same_files_however_it_is_cut(sandbox):
    choose = random.Random(1)
    pieces = [b"\r\n--edg", b"\r\n--", b"\r", b"\n", b"--edge", b"\0", b"a" * 9000]
    for most in 1, 7, 5000, 100_000:
        count = 3 if most < 10 else 40
        files = {
            f"cut/{n}": b"".join(choose.choices(pieces[: 6 + (most > 10)], k=n % 3 * count))
            for n in range(5)
        }
        files = {name: data.replace(b"\n--edge", b"\n--edg") for name, data in files.items()}
        body = form(files)
        chunks = (body[at : at + most] for at in range(0, len(body), most))

        answer = sandbox.call("POST", "/files", chunks, FORM)

        assert [file["name"] for file in answer.json] == list("01234")
        assert {name: sandbox.call("GET", url(name)).body for name in files} == files


@pytest.mark.parametrize("size", [0, MIB, 2 * MIB + 1])
def test_an_upload_replaces_a_longer_file(sandbox, size):
    sandbox.call("POST", url("replaced"), bytes(3 * MIB), RAW)
    data = os.urandom(size)
    assert sandbox.call("POST", url("replaced"), data, RAW).status == 200
    answer = sandbox.call("GET", url("replaced"))
    assert (answer.body, answer.headers["Content-Disposition"]) == (data, "attachment")


def test_gzip_may_have_several_members_and_expand_past_a_step(sandbox):
    body = gzip.compress(bytes(3 * MIB)) + gzip.compress(b"end")
    assert sandbox.call("POST", url("expanded"), body, GZIP).status == 200
    assert sandbox.call("GET", url("expanded")).body == bytes(3 * MIB) + b"end"


@pytest.mark.parametrize(
    ("path", "body", "headers", "words"),
    [
        (url("bad"), gzip.compress(b"text")[:-3], GZIP, "cut short"),
        (url("bad"), b"plain text", GZIP, "not valid gzip"),
        (url("bad"), form({"a": b"text"})[:-12], FORM, "cut short"),
        (url("bad"), form({"a": b"1", "b": b"2"}), FORM, "for one file"),
        (url("bad"), form({"a": b"1"}, field="other"), FORM, "named `file`"),
        (url("bad"), b"", {"Content-Type": "multipart/form-data"}, "boundary"),
        (url("bad"), b"a", {"Content-Type": "text/plain"}, "Content-Type"),
        (url("bad"), b"a", RAW | {"Content-Encoding": "br"}, "Content-Encoding"),
        (url("bad"), b"a", RAW | {"x-metadata-a": "b"}, "metadata"),
        ("/files?path=bad%00", b"a", RAW, "UTF-8"),
        (url("../../../bad"), b"a", RAW, "above /"),
        (url("bad" * 400), b"a", RAW, "too long"),
        ("/files", b"a", RAW, "`path`"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_upload_says_why_and_writes_nothing(sandbox, path, body, headers, words):
    answer = sandbox.call("POST", path, body, headers)
    assert answer.status == 400 and words in answer.json["message"]
    assert sandbox.call("GET", url("bad")).status == 404


def test_a_link_has_its_targets_type_and_path(sandbox, session):
    session.bash("mkdir -p links/d && ln -s ../links/d links/good && ln -s none links/broken")
    entries = rpc(sandbox, "ListDir", path="links").json["entries"]
    assert [
        (each["type"], each.get("isSymlink"), each.get("symlinkTarget")) for each in entries
    ] == [
        ("FILE_TYPE_SYMLINK", True, "/home/user/links/none"),
        ("FILE_TYPE_DIRECTORY", None, None),
        ("FILE_TYPE_DIRECTORY", True, "/home/user/links/d"),
    ]


def test_a_listing_goes_on_past_one_step(sandbox, session):
    session.bash("mkdir many && touch many/{10000..20100}", outputs=[])
    entries = rpc(sandbox, "ListDir", path="many").json["entries"]
    ok(session.step("remove", path="many", recursive=True))
    assert [each["name"] for each in entries] == [str(n) for n in range(10000, 20101)]


def test_a_file_that_shrinks_breaks_its_download(sandbox, session):
    session.bash("truncate -s 60M shrinks", outputs=[])
    with closing(sandbox.gateway.begin("GET", url("shrinks"), headers=sandbox.headers())) as call:
        response = call.getresponse()
        assert response.status == 200
        ok(session.write("shrinks", b""))
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_a_full_disk_is_an_error_of_its_own(sandbox, session):
    session.bash("cat /dev/zero >/tmp/filler 2>&-; true")
    answer = sandbox.call("POST", url("/tmp/more"), bytes(4 * MIB), RAW)
    assert rpc(sandbox, "Remove", path="/tmp/filler").status == 200
    assert answer.status == 507


def peak_mb(gateway) -> int:
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


@pytest.mark.slow
def test_a_large_file_goes_each_way_in_little_memory(deployment, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=4")
    gateway = start(deployment)
    sandbox, before = Sandbox.create(gateway), peak_mb(gateway)
    sent = hashlib.sha256()

    def pieces():
        for _ in range(200):
            piece = os.urandom(MIB)
            sent.update(piece)
            yield piece

    assert sandbox.call("POST", url("large"), pieces(), RAW).status == 200
    assert hashlib.sha256(sandbox.call("GET", url("large")).body).digest() == sent.digest()
    assert peak_mb(gateway) - before < 64
