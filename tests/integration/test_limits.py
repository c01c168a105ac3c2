"""A program that misbehaves ends in the right status, and the next job sees no trace of it."""

import json
from contextlib import closing

import pytest

from harness import Deployment

SMALL = {"memory_mb": 96, "pids": 16, "disk_mb": 8, "cpus": 0.5}
BRIEF = SMALL | {"timeout_ms": 1000}
# All that a job could find of an earlier one.
SURVEY = r"""
import json, os, resource, signal, socket
places = ["/sandbox", "/tmp", "/dev/shm", "/dev/mqueue", os.environ["HOME"]]
def is_a_jobs(pid):
    try:
        return f"Uid:\t{os.getuid()}\t" in open(f"/proc/{pid}/status").read()
    except OSError:
        return False
def rows(path):
    return open(path).readlines()[1:]
socket.socket().bind(("127.0.0.1", 8000))
print(json.dumps({
    "files": {place: os.listdir(place) for place in places},
    "modes": [os.stat(place).st_mode for place in places],
    "free": [os.statvfs(place).f_bfree for place in places],
    "report": os.path.exists(os.environ["SANDQ_RESULT"]),
    "input": INPUT_DATA,
    "processes": sum(is_a_jobs(pid) for pid in os.listdir("/proc") if pid.isdigit()),
    "ipc": [rows(f"/proc/sysvipc/{kind}") for kind in ("shm", "msg", "sem")],
    "sockets": rows("/proc/net/tcp") + [row for row in rows("/proc/net/unix") if "@" in row],
    "environment": dict(os.environ),
    "state": [os.umask(0), os.getcwd(), resource.getrlimit(resource.RLIMIT_NOFILE), dir(json)],
}))
"""


@pytest.fixture(scope="module")
def single(_services, tmp_path_factory):
    """A worker with one container, so that the next job runs where the last one did."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("single"))) as deployment:
        deployment.start_worker("worker = { concurrency = 1; }; pool = { max_containers = 1; };")
        yield deployment


def survey(deployment) -> dict:
    result = deployment.run("python", SURVEY, limits=SMALL)
    assert result["status"] == "ok", result
    return json.loads(result["stdout"])


@pytest.fixture(scope="module")
def untouched(single):
    found = survey(single)
    assert (found["processes"], found["files"]["/sandbox"]) == (1, ["main.py"])
    return found


@pytest.fixture
def misbehave(single, untouched):
    """Runs Python, and checks what the next job finds, and whether in the same container."""

    def run(code: str, limits=SMALL, retires=False, **fields) -> dict:
        before = single.containers()
        result = single.run("python", code, limits=limits, **fields)
        assert survey(single) == untouched
        assert (single.containers() != before) == retires
        return result

    return run


@pytest.mark.parametrize(
    "wait",
    [
        "while True: pass",
        "os.kill(os.getpid(), signal.SIGSTOP)",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); os.close(1); os.close(2); signal.pause()",
    ],
)
def test_a_program_that_never_ends(misbehave, wait):
    result = misbehave(f"import os, signal; print('began')\n{wait}", BRIEF)
    assert (result["status"], result["exit_code"]) == ("timeout", 124)
    assert result["stdout"] == "began\n"
    assert result["stderr"] == "Execution timed out after 1000 ms\n"
    assert result["usage"]["wall_ms"] >= 1000
    assert "limits.timeout_ms" in result["error"]["message"]


def test_endless_output(misbehave):
    result = misbehave("import os\nwhile True: os.write(1, b'y' * 2_000_000)", BRIEF)
    assert (result["status"], result["truncated"]) == ("timeout", ["stdout"])
    assert len(result["stdout"]) <= 1024 * 1024


def test_processes_are_bounded(misbehave):
    code = """import os, signal
for made in range(200):
    try:
        os.fork() or signal.pause()
    except BlockingIOError:
        break
print(made)"""
    # The limit leaves a few more for the container's own processes.
    assert 15 <= int(misbehave(code)["stdout"]) <= 24


def test_a_fork_bomb(misbehave):
    code = "import os\nwhile True:\n  try: os.fork()\n  except OSError: pass"
    assert misbehave(code, BRIEF)["status"] == "timeout"


def test_a_memory_hog(misbehave):
    code = "print('began')\nkept = []\nwhile True: kept.append(b'x' * (1 << 20))"
    result = misbehave(code, retires=True)
    assert (result["status"], result["exit_code"]) == ("memory_limit", 137)
    assert result["stdout"] == "began\n"
    assert "96 MB" in result["error"]["message"]


@pytest.mark.parametrize("place", ["/sandbox", "/tmp", "/dev/shm", "/home/sandbox"])
def test_a_full_disk(misbehave, place):
    result = misbehave(f"open('{place}/big', 'wb').write(bytes(9 << 20))", outputs=[])
    assert result["status"] == "error"
    assert "No space left" in result["exception"]["message"]


def test_empty_files_are_bounded_too(misbehave):
    code = "for result in range(100_000): open(f'/tmp/{result}', 'w').close()"
    result = misbehave(code)
    assert "No space left" in result["exception"]["message"]
    assert result["data"] >= 10_000


LEFTOVERS = {
    "a daemon that holds the streams": """
if not os.fork():
    os.setsid()
    os.fork() or signal.pause()
    os._exit(0)""",
    "files everywhere": """
for place in "/sandbox", "/tmp", "/dev/shm", "/dev/mqueue", os.environ["HOME"]:
    open(f"{place}/.left", "w").close()
open(os.environ["SANDQ_RESULT"], "w").write("1")""",
    "locked folders, links and odd names": """
os.makedirs("/tmp/a/b"); os.mkfifo("/tmp/a/b/pipe"); os.symlink("/usr", "/tmp/a/link")
open(b"/sandbox/\\xff\\n", "w").close()
os.chmod("/tmp/a/b", 0); os.chmod("/tmp/a", 0); os.chmod("main.py", 0)""",
    # A path has at most 4 KiB, and AppArmor refuses a folder whose own would pass 8.
    "folders deeper than a path can be": """
for _ in range(2500):
    os.mkdir("dd"); os.chdir("dd")""",
    "System V objects": """
libc = ctypes.CDLL(None)
assert min(libc.shmget(1, 4096, 0o1600), libc.msgget(1, 0o1600), libc.semget(1, 1, 0o1600)) >= 0""",
    "sockets": """
server = socket.create_server(("127.0.0.1", 8000))
client = socket.create_connection(("127.0.0.1", 8000))
server.accept()[0].close(); client.close()
hidden = socket.socket(socket.AF_UNIX); hidden.bind("\\0left")
os.fork() or signal.pause()""",
    "the interpreter's state": """
json.left = os.environ["LEFT"] = "1"
os.umask(0o777); os.chdir("/tmp"); resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))""",
}


@pytest.mark.parametrize("name", LEFTOVERS)
def test_leftovers_are_cleared(misbehave, name):
    code = "import ctypes, json, os, resource, signal, socket" + LEFTOVERS[name]
    result = misbehave(code, input="private", env={"PRIVATE": "1"})
    assert (result["status"], result["stderr"]) == ("ok", "")


@pytest.mark.parametrize(
    ("language", "code"),
    [("javascript", "console.log('began'); for (;;);"), ("bash", "echo began; sleep 99 | cat")],
)
def test_a_timeout_in_the_other_languages(sandq, language, code):
    result = sandq.run(language, code, limits={"timeout_ms": 2000})
    assert (result["status"], result["stdout"]) == ("timeout", "began\n")
    assert sandq.run(language, "")["status"] == "ok"


def test_files_count_as_memory(sandq):
    result = sandq.run("bash", "head -c 64M /dev/zero >/tmp/big", limits={"memory_mb": 32})
    assert result["status"] == "memory_limit"
