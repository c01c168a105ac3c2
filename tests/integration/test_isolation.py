"""The sandbox's walls, as an ordinary program and the engine each see them."""

import json
import socket
from contextlib import closing

import pytest

from harness import Deployment, docker

MIB = 1024 * 1024
FORK_SERVER_MB = 10
LIMITS = {"memory_mb": 200, "cpus": 1.5, "pids": 50, "disk_mb": 20}
READ_STATUS = {
    "python": "print(open('/proc/self/status').read())",
    "javascript": "console.log(require('fs').readFileSync('/proc/self/status', 'utf8'))",
    "bash": "cat /proc/$$/status",
}


def evaluate(sandq, code: str, **fields):
    result = sandq.run("python", f"import os, socket\n{code}", **fields)
    assert result["status"] == "ok", result
    return result["data"]


@pytest.fixture(scope="module")
def container(_services, tmp_path_factory):
    """What the engine says of a container that has run a job with LIMITS."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("walls"))) as deployment:
        deployment.start_worker()
        worker = deployment.run("python", "", limits=LIMITS)["worker"]
        (described,) = json.loads(docker("inspect", *deployment.containers(worker)))
        return described


def test_the_engine_grants_no_privilege(container):
    host = container["HostConfig"]
    assert (host["Privileged"], host["ReadonlyRootfs"]) == (False, True)
    assert host["CapDrop"] == ["ALL"]
    assert sorted(name.removeprefix("CAP_") for name in host["CapAdd"]) == ["SETGID", "SETUID"]
    assert host["SecurityOpt"] == ["no-new-privileges"]
    assert (host["NetworkMode"], host["IpcMode"], host["PidMode"]) == ("none", "private", "")
    assert not host["Devices"]
    assert host["LogConfig"]["Type"] == "none"


def test_the_engine_holds_the_jobs_limits(container):
    host = container["HostConfig"]
    assert host["Memory"] == host["MemorySwap"] == (200 + FORK_SERVER_MB) * MIB
    assert host["CpuQuota"] / host["CpuPeriod"] == 1.5
    assert 50 <= host["PidsLimit"] <= 60
    for place in ("/sandbox", "/tmp", "/dev/shm"):
        assert "size=20m,nr_inodes=" in host["Tmpfs"][place]


def test_nothing_of_the_host_is_mounted(container):
    assert not container["HostConfig"]["Binds"]
    mounts = {mount["Destination"]: mount for mount in container["Mounts"]}
    if hosts := mounts.pop("/etc/hosts", None):
        assert (hosts["Source"], hosts["RW"]) == (mounts["/.sandq"]["Source"] + "/etc/hosts", False)
    assert {(mount["Type"], mount["RW"]) for mount in mounts.values()} == {("volume", False)}


def has_joined_a_network(described: dict) -> bool:
    return any(each["EndpointID"] for each in described["NetworkSettings"]["Networks"].values())


def test_it_joins_no_network_of_an_engine_that_can_deadlock_on_leaving_one(container):
    can_deadlock = docker("version", "--format={{.Server.Version}}").startswith("20.10.")
    assert has_joined_a_network(container) != can_deadlock


def test_another_runtime_gets_its_loopback_from_the_engine(deployment):
    deployment.start_worker('docker = { runtime = "io.containerd.runc.v2"; };')
    assert evaluate(deployment, "result = socket.gethostbyname('sandbox')") == "127.0.0.1"
    described = json.loads(docker("inspect", *deployment.containers()))
    assert all(map(has_joined_a_network, described))


@pytest.mark.parametrize("language", READ_STATUS)
def test_a_job_has_no_privileges(sandq, language):
    lines = sandq.run(language, READ_STATUS[language])["stdout"].strip().splitlines()
    status = {name.rstrip(":"): values for name, *values in map(str.split, lines)}
    assert status["Uid"] == status["Gid"] == ["65534"] * 4
    assert set(status["Groups"]) <= {"65534"}
    assert status["CapEff"] == status["CapPrm"] == status["CapAmb"] == ["0" * 16]
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


def test_the_only_network_is_its_own_loopback(sandq):
    with socket.create_server(("127.0.0.1", 0)) as on_the_host:
        code = """result = [
            [name for _, name in socket.if_nameindex() if os.path.exists(f"/sys/class/net/{name}")
             and int(open(f"/sys/class/net/{name}/flags").read(), 16) & 1],
            open("/proc/net/route").readlines()[1:],
            os.strerror(socket.socket().connect_ex(("127.0.0.1", INPUT_DATA))),
        ]"""
        found = evaluate(sandq, code, input=on_the_host.getsockname()[1])
    assert found == [["lo"], [], "Connection refused"]


def test_the_only_writable_folders_are_those_that_are_reset(sandq):
    code = """mounts = {line.split()[1] for line in open("/proc/mounts")}
mounts |= {"/etc", "/usr", "/var/tmp", "/run/lock"}
result = [path for path in mounts if os.path.isdir(path) and os.access(path, os.W_OK)]
result.remove(os.path.dirname(os.environ["SANDQ_RESULT"]))"""
    found = set(evaluate(sandq, code))
    assert found == {"/sandbox", "/tmp", "/home/sandbox", "/dev/shm", "/dev/mqueue"}


@pytest.mark.parametrize("language", ["python", "bash"])
def test_a_job_holds_only_its_own_pipes(sandq, language):
    code = {
        "python": "import os; print(*(n for n in range(999) if os.path.exists(f'/dev/fd/{n}')))",
        "bash": "for n in {0..254}; do [[ -e /proc/$$/fd/$n ]] && fds+=($n); done; echo ${fds[*]}",
    }
    assert sandq.run(language, code[language])["stdout"] == "0 1 2\n"


def test_init_and_the_launcher_are_out_of_reach(sandq):
    code = """def may_signal(pid):
    try:
        return os.kill(pid, 0) is None
    except PermissionError:
        return False
def may_read(pid):
    return [name for name in ("environ", "mem", "fd") if os.access(f"/proc/{pid}/{name}", os.R_OK)]
result = [[may_signal(pid), may_read(pid)] for pid in (1, os.getppid(), os.getpid())]"""
    init, parent, itself = evaluate(sandq, code)
    assert init == parent == [False, []]
    assert itself == [True, ["environ", "mem", "fd"]]


def test_the_fork_server_has_no_privileges(sandq):
    lines = evaluate(sandq, "result = open(f'/proc/{os.getppid()}/status').readlines()")
    status = {name.rstrip(":"): values for name, *values in map(str.split, lines)}
    assert status["Uid"] == ["65532", "65534", "65532", "65534"]
    assert (status["Gid"], status["Groups"]) == (["65534"] * 4, [])
    assert status["CapEff"] == status["CapPrm"] == status["CapAmb"] == ["0" * 16]


@pytest.mark.parametrize(
    "call",
    [
        "resource.prlimit(server, resource.RLIMIT_NOFILE, (64, 64))",
        "open(f'/proc/{server}/oom_score_adj', 'w')",
        "os.setuid(65532)",
    ],
)
def test_a_job_cannot_change_the_fork_server(sandq, call):
    result = sandq.run("python", f"import os, resource\nserver = os.getppid()\n{call}")
    assert result["exception"]["type"] == "PermissionError"


def test_a_change_to_the_fork_servers_scheduling_reaches_no_later_job(deployment):
    deployment.start_worker()
    change = "os.sched_setscheduler(os.getppid(), os.SCHED_BATCH, os.sched_param(0))"
    assert evaluate(deployment, f"result = {change}") is None
    assert evaluate(deployment, "result = os.sched_getscheduler(0) == os.SCHED_OTHER")


def test_a_preloaded_library_with_threads_stays_loaded_if_a_fork_ends_them(sandq):
    code = "import sys\nresult = 'numpy' in sys.modules\nimport numpy"
    assert evaluate(sandq, code, limits={"cpus": 2})


def test_the_workers_settings_stay_outside(sandq):
    environment = evaluate(sandq, "result = dict(os.environ)")
    assert {name for name in environment if name.startswith(("SANDQ_", "DOCKER_"))} == {
        "SANDQ_INPUT",
        "SANDQ_RESULT",
    }
    assert sandq.prefix not in json.dumps(environment)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import getpass; result = getpass.getuser()", "nobody"),
        ("import locale; result = locale.getpreferredencoding()", "UTF-8"),
        ("result = socket.gethostbyname(socket.gethostname())", "127.0.0.1"),
        ("result = socket.getaddrinfo('localhost', 80, socket.AF_INET)[0][4][0]", "127.0.0.1"),
        ("result = socket.gethostbyaddr('127.0.0.1')[0]", "localhost"),
        ("result = open('/etc/hostname').read()", "sandbox\n"),
        ("result = open(os.path.expanduser('~/.rc'), 'w').write('ab')", 2),
        ("result = open('/dev/stdout', 'w').write('ab')", 2),
        ("import pty; result = os.isatty(pty.openpty()[1])", True),
        ("import multiprocessing as m; result = m.Pool(2).map(abs, [-1, -2])", [1, 2]),
        ("import sqlite3; result = sqlite3.connect('d').execute('vacuum').fetchall()", []),
        ("import zoneinfo; result = zoneinfo.ZoneInfo('Asia/Tokyo').key", "Asia/Tokyo"),
        ("result = os.system('cp /bin/true /tmp/t && /tmp/t && cp /tmp/t . && ./t')", 0),
        ("import numpy; result = numpy.linalg.det(numpy.eye(300) @ numpy.eye(300))", 1),
        ("result = os.environ['OPENBLAS_NUM_THREADS']", "1"),
    ],
)
def test_ordinary_code_meets_no_wall(sandq, code, expected):
    assert evaluate(sandq, code) == expected
