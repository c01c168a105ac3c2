"""Each kind of kernel state that a job can leave is forbidden, cleared, or ends the container."""

import errno
import json
import platform
import re
import socket
import uuid
from contextlib import closing

import pytest

from harness import Deployment, docker, engine_address
from harness.engine_proxy import EngineProxy

IMPORTS = "import array, ctypes, fcntl, os, socket, struct\n"
CALLS = {
    "x86_64": {"add_key": 248, "io_uring_setup": 425},
    "aarch64": {"add_key": 217, "io_uring_setup": 425},
}[platform.machine()]


@pytest.fixture(scope="module")
def network():
    """A network with no way out, whose only hosts are this file's containers."""
    name = f"sandq-test-{uuid.uuid4().hex[:12]}"
    docker("network", "create", "--internal", name)
    yield name
    docker("network", "rm", name)


@pytest.fixture(scope="module")
def single(_services, tmp_path_factory, network):
    """A worker with one container, so that the next job runs where the last one did."""
    with closing(Deployment(_services, tmp_path_factory.mktemp("reset"))) as deployment:
        deployment.start_worker(f"""
            worker = {{ concurrency = 1; }};
            pool = {{ max_containers = 1; }};
            access = {{ open_network = "{network}"; }};
            tenants = {{ default = {{ open_network = true; }}; }};""")
        yield deployment


def evaluate(deployment, code: str, **fields):
    result = deployment.run("python", IMPORTS + code, **fields)
    assert result["status"] == "ok", result
    return result.get("data")


def leave_and_look(deployment, leave: str, look: str = "", **fields):
    """Return what the second job finds, and whether it ran in the first one's container."""
    # The time at which PID 1 started tells containers apart.
    name = "\nresult = [result, open('/proc/1/stat').read().split()[21]]"
    _, first = evaluate(deployment, f"result = None\n{leave}{name}", **fields)
    found, second = evaluate(deployment, f"result = None\n{look}{name}", **fields)
    return found, first == second


FORBIDDEN = {
    "a flow label": (
        """label = bytes(15) + b"\\1" + struct.pack("!I", 0x1234)
    request = label + struct.pack("BBHHHI", 0, 255, 1, 6, 6, 0)
    socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).setsockopt(41, 32, request)""",
        errno.EPERM,
    ),
    "a write hint": (
        "fcntl.fcntl(os.open('main.py', os.O_RDONLY), 1036, struct.pack('Q', 2))",
        errno.EPERM,
    ),
    "SCTP": ("socket.socket(socket.AF_INET, socket.SOCK_SEQPACKET)", errno.ESOCKTNOSUPPORT),
    "MPTCP": ("socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)", errno.EPROTONOSUPPORT),
    "TIPC": ("socket.socket(socket.AF_TIPC, socket.SOCK_RDM)", errno.EPROTONOSUPPORT),
    "generic netlink": (
        "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16)",
        errno.EPROTONOSUPPORT,
    ),
    "io_uring": ("call(INPUT_DATA['io_uring_setup'], 1, bytes(120))", errno.ENOSYS),
    "a key": ("call(INPUT_DATA['add_key'], b'user', b'left', b'x', 1, -2)", errno.ENOSYS),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_what_could_not_be_cleared_is_forbidden(single, name):
    attempt, error = FORBIDDEN[name]
    code = f"""def call(*arguments):
    if ctypes.CDLL(None, use_errno=True).syscall(*arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
try:
    {attempt}
except OSError as error:
    result = error.errno"""
    assert evaluate(single, code, input=CALLS) == error


def test_tcp_keeps_nothing_of_a_closed_connection(single):
    names = ["tcp_max_tw_buckets", "tcp_no_metrics_save", "tcp_fastopen"]
    code = "result = [int(open(f'/proc/sys/net/ipv4/{name}').read()) for name in INPUT_DATA]"
    assert evaluate(single, code, input=names) == [0, 1, 0]


def test_ordinary_sockets_work_and_keep_the_container(single):
    code = """for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    server = socket.create_server((host, 0), family=family)
    client = socket.create_connection(server.getsockname()[:2])
    client.sendall(b"never read")
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    datagrams.sendto(b"x", server.getsockname())
ours, theirs = socket.socketpair()
socket.send_fds(ours, [b"x"], [server.fileno()])
socket.getaddrinfo("localhost", 80, flags=socket.AI_ADDRCONFIG)
assert socket.if_nameindex()"""
    look = "result = [open(f'/proc/net/{kind}').readlines()[1:] for kind in ('tcp', 'tcp6', 'udp')]"
    assert leave_and_look(single, code, look) == ([[], [], []], True)


def test_a_socket_that_holds_itself_does_not_reach_the_next_job(single):
    leave = """ours, theirs = socket.socketpair()
theirs.bind("\\0left")
socket.send_fds(ours, [b"x"], [theirs.fileno(), ours.fileno()])"""
    found, _ = leave_and_look(single, leave, "result = '@left' in open('/proc/net/unix').read()")
    assert found is False


def test_a_connection_with_unsent_bytes_does_not_reach_the_next_job(single, network):
    host = json.loads(docker("network", "inspect", network))[0]["IPAM"]["Config"][0]["Gateway"]
    leave = """client = socket.create_connection(tuple(INPUT_DATA))
client.setblocking(False)
try:
    while client.send(bytes(65536)): pass
except BlockingIOError:
    pass"""
    look = "result = open('/proc/net/tcp').read().count(f':{INPUT_DATA[1]:04X} ')"
    with socket.create_server((host, 0)) as never_reads:
        fields = {"network": "open", "input": never_reads.getsockname()}
        assert leave_and_look(single, leave, look, **fields) == (0, False)


def test_the_times_that_a_job_gave_shared_files_are_overwritten(single):
    paths = ["/dev/null", "/dev/zero", "/dev/shm", "/tmp", "/home/sandbox"]
    times = "result = [os.stat(path).st_mtime_ns for path in INPUT_DATA]"
    # File times move in steps of some milliseconds.
    touch = f"list(map(os.utime, INPUT_DATA))\n{times}\nimport time; time.sleep(0.05)"
    left = evaluate(single, touch, input=paths)
    found = evaluate(single, times, input=paths)
    assert [path for path, old, new in zip(paths, left, found, strict=True) if new <= old] == []


def test_no_root_of_a_writable_place_takes_an_attribute(single):
    code = """def is_refused(change, *arguments):
    try:
        return change(*arguments) is not None
    except OSError:
        return True
places = "/sandbox", "/tmp", "/dev/shm", "/dev/mqueue", "/home/sandbox", "/run/sandq", "/build"
result = [place for place in places
          if not is_refused(os.setxattr, place, "user.left", b"x")
          or not is_refused(os.chmod, place, 0o777)
          or not is_refused(os.utime, place, (1, 1))]"""
    assert evaluate(single, code) == []


def test_an_open_network_keeps_its_container_until_a_job_learns_of_a_neighbour(single):
    assert leave_and_look(single, "", network="open") == (None, True)
    leave = """row = open("/proc/net/route").readlines()[-1].split()
subnet = int.from_bytes(bytes.fromhex(row[1]), "little")
unused = socket.inet_ntoa((subnet + 9).to_bytes(4, "big"))
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"x", (unused, 9))
assert unused in open("/proc/net/arp").read()"""
    look = "result = open('/proc/net/arp').readlines()[1:]"
    assert leave_and_look(single, leave, look, network="open") == ([], False)


class PodmanMounts(EngineProxy):
    """Gives the real engine Podman's rules for tmpfs, from its pkg/util/mount_opts.go."""

    KNOWN_OPTIONS = frozenset({"ro", "rw", "exec", "noexec", "size", "mode", "notmpcopyup"})

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.added = ["/tmp", "/var/tmp", "/run"]
        self.change("GET /info", BuildahVersion="1.39.3")

    def _intercept(self, near, far) -> bool:
        start = near.recv(32, socket.MSG_PEEK | socket.MSG_WAITALL)
        if b"/containers/create" not in start:
            return super()._intercept(near, far)
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := near.recv(1)):
            head += byte
        request = json.loads(self._read_body(near, head))
        mounts = request["HostConfig"]["Tmpfs"]
        asked = {each.partition("=")[0] for text in mounts.values() for each in text.split(",")}
        if unknown := asked - self.KNOWN_OPTIONS:
            self._reply(near, 500, json.dumps({"message": f"unknown options {unknown}"}).encode())
            return True
        request["HostConfig"]["Tmpfs"] = dict.fromkeys(self.added, "rw,mode=1777") | {
            path: text.replace(",notmpcopyup", "") for path, text in mounts.items()
        }
        body = json.dumps(request).encode()
        far.sendall(re.sub(rb"Content-Length: \d+", b"Content-Length: %d" % len(body), head) + body)
        return False


def list_writable(deployment, engine):
    code = "for d in /run /var/tmp /tmp /extra; do [[ ! -w $d ]] || echo $d; done"
    return deployment.cli(
        "run", "--local", "-l", "bash", "-c", code, env={"DOCKER_HOST": engine.url}
    )


def test_podmans_rules_for_tmpfs_give_a_sandbox_with_no_further_writable_place(deployment):
    done = list_writable(deployment, deployment.forward(engine_address(), PodmanMounts))
    assert (done.returncode, done.stdout) == (0, "/tmp\n"), done.stderr


def test_no_job_runs_beside_a_writable_mount_that_the_reset_would_miss(deployment):
    engine = deployment.forward(engine_address(), PodmanMounts)
    engine.added.append("/extra")
    done = list_writable(deployment, engine)
    assert done.returncode != 0 and done.stdout == ""
    assert "the engine lets jobs write in /extra" in done.stderr
