"""Allow-lists, against servers that these tests start on loopback. Nothing else is called."""

import hashlib
import json
import select
import socket
import threading
import uuid
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import jsonschema
import pytest

from audited import outcomes, replay
from harness import ROOT, Deployment, docker, wait_until
from harness.fleet import JOB_USER, PATIENCE
from harness.processes import Process
from harness.sessions import Session, outdate_checkpoints
from harness.sites import Authority, Site, noise

CLIENTS = {
    "requests": (
        "python",
        "import os, requests\nr = requests.get(os.environ['URL'])\n"
        "r.raise_for_status()\nprint(r.text, end='')",
    ),
    "urllib": (
        "python",
        "import os, urllib.request as u\n"
        "print(u.urlopen(os.environ['URL']).read().decode(), end='')",
    ),
    "curl": ("bash", 'curl --fail --silent --show-error --location "$URL"'),
    "fetch": (
        "javascript",
        "process.stdout.write(await (await fetch(process.env.URL)).text())",
    ),
    "http": (
        "javascript",
        "const url = new URL(process.env.URL)\n"
        "require(url.protocol.slice(0, -1)).get(url, (r) => r.pipe(process.stdout))",
    ),
    "own agent": (
        "typescript",
        "const url = new URL(process.env.URL!), web = require(url.protocol.slice(0, -1))\n"
        "web.get(url, { agent: new web.Agent() }, (r: any) => r.pipe(process.stdout))",
    ),
}
TRUST = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@pytest.fixture(scope="module")
def web(_services, tmp_path_factory):
    """`other` is granted, and `hidden` too, but its address is not named as permitted."""
    folder = tmp_path_factory.mktemp("network")
    authority = Authority(folder, "127.0.0.2")
    with ExitStack() as stack:
        sites = {
            "http": Site("127.0.0.2"),
            "https": Site("127.0.0.2", authority),
            "other": Site("127.0.0.3"),
            "hidden": Site("127.0.0.1"),
        }
        for site in sites.values():
            stack.callback(site.close)
        deaf = stack.enter_context(socket.socket())
        deaf.bind(("127.0.0.2", 0))
        web = SimpleNamespace(**sites, ca=authority.pem, deaf=f"127.0.0.2:{deaf.getsockname()[1]}")
        web.hidden_name = f"localhost:{web.hidden.port}"
        hosts = [*(site.host for site in sites.values()), web.hidden_name, web.deaf]
        web.sandq = stack.enter_context(closing(Deployment(_services, folder)))
        web.sandq.start_worker(
            f"""access = {{ private_addresses = ["127.0.0.2/31"]; }};
            secrets = {{ HOST = {{ env = "SECRET_HOST"; }}; }};
            tenants = {{ default = {{ hosts = {json.dumps(hosts)}; secrets = ["HOST"]; }}; }};""",
            {"SECRET_HOST": web.other.host},
        )
        yield web


def proxy_fields(web, url: str, allow=None, trust=True) -> dict:
    return {
        "network": {"allow": allow or [web.http.host, web.https.host]},
        "env": {"URL": url} | dict.fromkeys(TRUST if trust else (), "/sandbox/ca.pem"),
        "files": [{"path": "ca.pem", "content": web.ca}],
    }


def run(web, language: str, code: str, url: str, allow=None, **fields) -> dict:
    settings = proxy_fields(web, url, allow, trust=url.startswith("https"))
    return web.sandq.run(language, code, **(settings | fields))


def printed(result: dict) -> str:
    assert result["status"] == "ok", result
    return result["stdout"]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("client", CLIENTS)
def test_an_allowed_host_answers(web, client, scheme):
    site = getattr(web, scheme)
    result = run(web, *CLIENTS[client], site.url)
    assert printed(result) == f"hello from {site.host}"
    assert (result["access"]["reached"], result["access"]["refused"]) == ([site.host], [])


@pytest.mark.parametrize("client", ["requests", "fetch", "http"])
def test_certificates_are_still_checked(web, client):
    result = web.sandq.run(*CLIENTS[client], **proxy_fields(web, web.https.url, trust=False))
    assert result["status"] == "error" and "certificate" in result["stderr"]


@pytest.mark.parametrize("client", CLIENTS)
def test_another_host_is_refused(web, client):
    before = web.other.connections
    result = run(web, *CLIENTS[client], web.other.url)
    assert result["status"] == "error" and "403" in result["stderr"]
    assert (result["access"]["reached"], result["access"]["refused"]) == ([], [web.other.host])
    assert web.other.connections == before


@pytest.mark.parametrize("client", ["requests", "urllib", "curl", "fetch"])
def test_a_redirect_is_followed_only_to_an_allowed_host(web, client):
    url = f"{web.http.url}/redirect/{quote(web.other.url, safe='')}"
    before = web.other.connections
    refused = run(web, *CLIENTS[client], url)
    assert refused["status"] == "error" and refused["access"]["refused"] == [web.other.host]
    assert web.other.connections == before

    allowed = run(web, *CLIENTS[client], url, [web.http.host, web.other.host])
    assert printed(allowed) == f"hello from {web.other.host}"


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
def test_a_granted_name_that_resolves_to_a_refused_address(web, tunnel):
    hosts = [web.hidden_name, web.hidden.host]
    code = f'for host in $URL; do curl -sS --noproxy "" {tunnel} "http://$host" 2>&1; done'
    result = run(web, "bash", code, " ".join(hosts), hosts)
    assert result["stdout"].count("403" if tunnel else "only private addresses") == 2
    assert (result["access"]["reached"], result["access"]["refused"]) == ([], hosts)
    assert web.hidden.connections == 0


def test_a_name_is_reached_once_the_operator_names_its_address(deployment):
    with closing(Site("127.0.0.1")) as site:
        host = f"localhost:{site.port}"
        deployment.start_worker(
            'access = { private_addresses = ["127.0.0.1"]; };'
            f'tenants = {{ default = {{ hosts = ["{host}"]; }}; }};'
        )
        code = f'curl -sS --noproxy "" http://{host.upper()}'
        result = deployment.run("bash", code, network={"allow": [host]})
    assert printed(result) == f"hello from {site.host}" and result["access"]["reached"] == [host]


def test_the_record_is_audited(web):
    code = f"curl -s {web.http.url} {web.http.url} {web.other.url} http://{web.deaf}"
    allow = [web.http.host, web.deaf]
    result = run(web, "bash", code, "", allow)
    assert f"sandq: {web.deaf}: does not answer" in result["stdout"]
    assert result["access"] == {
        "network": {"allow": allow},
        "secrets": [],
        "volumes": [],
        "reached": [web.http.host],
        "refused": [web.other.host],
        "unreachable": [web.deaf],
    }
    jsonschema.validate(result, json.loads((ROOT / "docs/result.schema.json").read_text()))
    shown = json.loads(web.sandq.cli("audit", "show", result["id"], "--json").stdout)
    assert shown["result"]["access"] == result["access"]


def test_a_host_that_is_a_secret_is_masked_in_the_record(web):
    result = run(web, "bash", 'curl -s "http://$HOST"', "", secrets=["HOST"])
    assert result["access"]["refused"] == ["***"] and web.other.host not in json.dumps(result)


def test_the_container_has_no_network_and_a_later_job_has_its_own_list(web):
    code = 'ls /sys/class/net; curl -so /dev/null -w "%{http_code}" "$URL"'
    assert printed(run(web, "bash", code, web.other.url, [web.other.host])) == "lo\n200"
    assert printed(run(web, "bash", code, web.other.url)) == "lo\n403"
    plain = web.sandq.run("bash", "env | grep -ci proxy; wc -l </proc/net/tcp")
    assert plain["stdout"] == "0\n1\n" and "access" not in plain


def test_the_server_sees_the_allowed_name_and_no_proxy_header(web):
    code = 'curl -s -H "Host: elsewhere.test" -H "X-Own: 1" --proxy-user a:b "$URL/headers"'
    headers = json.loads(printed(run(web, "bash", code, web.http.url)))
    assert [value for name, value in headers if name == "Host"] == [web.http.host]
    assert ["X-Own", "1"] in headers and not any("Proxy" in name for name, _ in headers)


def test_one_client_alternates_between_plain_hosts(web):
    code = """import os, requests
with requests.Session() as session:
    result = [session.post(url, data="x").status_code and session.get(url).text
              for url in os.environ["URL"].split() * 50]"""
    sites = [web.http, web.other]
    result = run(web, "python", code, " ".join(s.url for s in sites), [s.host for s in sites])
    assert result.get("data") == [f"hello from {site.host}" for site in sites] * 50, result


def test_a_jobs_own_servers_are_reached_directly(web):
    code = """const http = require("http")
const server = http.createServer((_, answer) => answer.end("own"))
server.listen(0, "127.0.0.1", async () => {
  const url = `http://127.0.0.1:${server.address().port}`
  console.log(await (await fetch(url)).text())
  http.get(url, (r) => r.on("data", (text) => { console.log(`${text}`); process.exit() }))
})"""
    result = run(web, "javascript", code, "")
    assert printed(result) == "own\nown\n" and result["access"]["reached"] == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_large_bodies_go_both_ways(web, scheme):
    size = 12_000_000
    code = f'curl -sSo body "$URL/noise/{size}" && curl -sS --data-binary @body "$URL"'
    result = run(web, "bash", code, getattr(web, scheme).url, outputs=[])
    assert printed(result) == hashlib.sha256(noise(size)).hexdigest()


def test_an_upload_to_a_refused_host_hears_why(web):
    code = "import os, requests\nprint(requests.post(os.environ['URL'], bytes(5_000_000)).text)"
    assert "not on the job's network.allow list" in printed(run(web, "python", code, web.other.url))


def test_many_connections_at_once(web):
    web.http.barrier = threading.Barrier(100)
    code = """const get = async (path) => (await fetch(process.env.URL + path)).text()
const all = (length, path) => Promise.all(Array.from({ length }, () => get(path)))
console.log(new Set(await all(100, "/meet")).size)"""
    assert printed(run(web, "javascript", code, web.http.url)) == "1\n"


def test_connections_past_the_most_wait_their_turn(web):
    code = """import socket, os
held = [socket.create_connection(("127.0.0.1", 3128)) for _ in range(300)]
for each in held:
    each.sendall(f"GET {os.environ['URL']} HTTP/1.1\\r\\n\\r\\n".encode())
result = 0
for each in held:
    with each, each.makefile("rb") as answer:
        result += b"hello" in answer.read()"""
    assert run(web, "python", code, web.http.url).get("data") == 300


def test_floods_in_both_directions_do_not_wait_for_each_other(web):
    code = """import asyncio, os
SIZE = 600_000
async def echo(number):
    reader, writer = await asyncio.open_connection("127.0.0.1", 3128)
    host = os.environ["URL"].removeprefix("http://")
    writer.write(f"CONNECT {host} HTTP/1.1\\r\\n\\r\\nGET /echo HTTP/1.1\\r\\n\\r\\n".encode())
    for _ in range(2):
        await reader.readuntil(b"\\r\\n\\r\\n")
    sent = bytes([number]) * SIZE
    writer.write(sent)
    received = await reader.readexactly(SIZE)
    writer.close()
    return received == sent
async def main():
    return sum(await asyncio.gather(*map(echo, range(100))))
result = asyncio.run(main())"""
    result = run(web, "python", code, web.http.url, limits={"timeout_ms": 80_000})
    assert result.get("data") == 100, result


def test_connections_end_with_their_job(web):
    code = """import socket, os, time
with socket.create_connection(("127.0.0.1", 3128)) as proxy:
    proxy.sendall(f"GET {os.environ['URL']}/noise/9000000 HTTP/1.1\\r\\n\\r\\n".encode())
    print(proxy.recv(12).decode())
    os._exit(0)"""
    for _ in range(3):
        assert printed(run(web, "python", code, web.http.url)) == "HTTP/1.1 200\n"
    wait_until(lambda: not web.http.open, what="the server's connections to end")


def test_each_case_has_the_network(web):
    cases = [{"expected_stdout": f"hello from {web.http.host}"}] * 3
    assert run(web, *CLIENTS["urllib"], web.http.url, cases=cases)["passed"]


@pytest.mark.parametrize(
    ("language", "scheme", "start", "get"),
    [
        ("python", "https", "import requests; s = requests.Session()", "s.get('{}').status_code"),
        ("javascript", "http", "", "(await fetch('{}')).status"),
    ],
)
def test_a_session_keeps_its_list_and_outlives_connections(web, language, scheme, start, get):
    site = getattr(web, scheme)
    name = uuid.uuid4().hex
    opening = {"op": "session.open", "session": name, "language": language}
    printed(web.sandq.call(opening | proxy_fields(web, "", trust=scheme == "https")))

    def turn(code: str) -> dict:
        return web.sandq.call({"session": name, "code": code})

    try:
        printed(turn(start))
        for _ in range(3):
            result = turn(get.format(site.url))
            assert result.get("value") == "200", result
            assert result["access"]["reached"] == [site.host]
            for connection in list(site.open):
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
            wait_until(lambda: not site.open)
        access = turn(get.format(web.other.url))["access"]
        assert (access["reached"], access["refused"]) == ([], [web.other.host])
    finally:
        web.sandq.call({"op": "session.close", "session": name})


def test_connections_advance_between_turns_and_their_hosts_are_audited(web):
    def audited() -> list[tuple]:
        query = "SELECT result FROM code_executions WHERE op = 'session.hosts' AND session = %s"
        found = [json.loads(bytes(row.result)) for row in web.sandq.sql(query, [session.name])]
        return [(each["access"]["reached"], each["access"]["refused"]) for each in found]

    def fetch_unseen(url: str) -> None:
        """No step is under way from before the request until after its answer."""
        after = f"curl --silent --output /dev/null {url}; touch /tmp/done"
        wait = "until rm /tmp/go 2>/dev/null; do sleep 0.02; done"
        Process(session, f"{wait}; {after}")
        session.release()
        done = "until rm /tmp/done 2>/dev/null; do sleep 0.02; done"
        docker("exec", "--user", JOB_USER, session.container(), "sh", "-c", done)

    session = Session(web.sandq.client()).open("bash", network={"allow": [web.http.host]})
    download = Process(session, f"curl --silent {web.http.url}/noise/3000000 | sha256sum")
    assert download.finish()[0].split()[0] == hashlib.sha256(noise(3_000_000)).hexdigest()
    assert session.run(":")["access"]["reached"] == [web.http.host]

    fetch_unseen(web.http.url)
    wait_until(lambda: audited() == [([web.http.host], [])], PATIENCE, "a run for the host")

    fetch_unseen(web.other.url)
    outdate_checkpoints(web.sandq, session.name)
    docker("kill", session.container())
    assert session.run(":")["error"]["code"] == "session_lost"
    assert sorted(audited()) == [([], [web.other.host]), ([web.http.host], [])]
    lines = replay(web.sandq, "--session", session.name, exit_code=2)
    assert outcomes(lines).count("not_applicable") == 2


def test_a_request_that_is_still_connecting_ends_with_its_job(deployment):
    # A listener whose backlog is full leaves further connections waiting.
    with socket.create_server(("127.0.0.2", 0), backlog=0) as busy:
        host = f"127.0.0.2:{busy.getsockname()[1]}"
        worker = deployment.start_worker(
            f"""access = {{ private_addresses = ["127.0.0.2"]; }};
            tenants = {{ default = {{ hosts = ["{host}"]; }}; }};"""
        )
        threads = Path(f"/proc/{worker.pid}/task")
        with socket.create_connection(busy.getsockname()):
            code = f"curl --silent --max-time 0.5 http://{host}/late"
            result = deployment.run("bash", code, network={"allow": [host]})
            busy.accept()[0].close()

        wait_until(lambda: "egress\n" not in map(name_of_thread, threads.iterdir()), 60)
        assert result["access"]["reached"] == []
        assert select.select([busy], [], [], 0)[0] == []


def name_of_thread(folder: Path) -> str:
    with suppress(OSError):
        return (folder / "comm").read_text()
    return ""
