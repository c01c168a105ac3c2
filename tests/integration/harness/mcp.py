"""MCP's messages written out: to `sandq mcp`, and to /mcp in either kind of revision."""

import json
import uuid
from itertools import count

from .gateway import KEY, Answer, Gateway
from .process import Process
from .waiting import wait_until

META = "io.modelcontextprotocol/"
STATELESS = "2026-07-28"
TOOLS = [
    *("run_code", "write_file", "read_file", "edit_file", "list_files"),
    *("start_process", "read_process"),
]
FOREVER = {"code": "import time; time.sleep(500)", "timeout": 500}


class Host:
    """Has a `deployment`, an `agent` that tells its rows in the audit, and `ask`."""

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def text(self, tool="run_code", fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"] == fails, result
        return "\n".join(item["text"] for item in result["content"])

    def wait_for_status(self, status):
        query = "SELECT 1 FROM code_executions WHERE agent_id = %s AND op = 'run' AND status = %s"
        wait_until(lambda: self.deployment.sql(query, [self.agent, status]), 90, status)

    def sessions(self):
        query = """SELECT name FROM sessions JOIN code_executions ON run = opened_run
                   WHERE agent_id = %s"""
        return [row.name for row in self.deployment.sql(query, [self.agent])]


class Server(Host, Process):
    def __init__(self, deployment, *args, env=None):
        self.deployment, self.agent, self.ids = deployment, uuid.uuid4().hex, count(1)
        env = {"XDG_CACHE_HOME": deployment.folder} | (env or {})
        super().__init__(deployment, "mcp", "--agent", self.agent, *args, env=env)

    def send(self, method, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method} | fields).encode() + b"\n")

    def receive(self):
        return json.loads(self.read_until(b"\n"))

    def ask(self, method, **params):
        number = next(self.ids)
        self.send(method, id=number, params=params)
        response = self.receive()
        assert response["id"] == number
        return response

    def start(self, request_id, arguments):
        self.send("tools/call", id=request_id, params={"name": "run_code", "arguments": arguments})


def messages_of(answer: Answer) -> list[dict]:
    if answer.headers["Content-Type"] == "application/json":
        return [answer.json]
    assert answer.headers["Content-Type"] == "text/event-stream"
    lines = answer.body.split(b"\n")
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]


class HttpHost(Host):
    """Every request has the id 1, as from a person with curl. `gateway` may be changed."""

    def __init__(self, deployment, gateway: Gateway, key: str = KEY):
        self.deployment, self.gateway, self.key = deployment, gateway, key
        self.agent = uuid.uuid4().hex
        self.headers = {"Accept": "application/json, text/event-stream"}

    def begin(self, method, request_id=1, headers=None, **params):
        """A header that is None is left out, and so is such an id."""
        body = {"jsonrpc": "2.0", "method": method, "params": params}
        if request_id is not None:
            body["id"] = request_id
        sent = {name: text for name, text in (self.headers | (headers or {})).items() if text}
        return self.gateway.begin("POST", "/mcp", body, key=self.key, headers=sent)

    def post(self, method, **params) -> Answer:
        return Answer.read(self.begin(method, **params))

    def ask(self, method, **params):
        answer = self.post(method, **params)
        assert answer.status == 200, answer.body
        return messages_of(answer)[-1]


class HttpSession(HttpHost):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        answer = self.post(
            "initialize", protocolVersion="2025-11-25", clientInfo={"name": self.agent}
        )
        self.id = answer.headers["Mcp-Session-Id"]
        self.headers |= {"Mcp-Session-Id": self.id, "MCP-Protocol-Version": "2025-11-25"}

    def delete(self) -> Answer:
        return self.gateway.call("DELETE", "/mcp", key=self.key, headers=self.headers)


class Stateless(HttpHost):
    def begin(self, method, request_id=1, headers=None, version=STATELESS, **params):
        params["_meta"] = params.get("_meta", {}) | {
            META + "protocolVersion": version,
            META + "clientCapabilities": {},
            META + "clientInfo": {"name": self.agent},
        }
        own = {
            "MCP-Protocol-Version": version,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name"),
        }
        return super().begin(method, request_id, own | (headers or {}), **params)

    def open(self, code: str = "") -> str:
        """Return the handle of a new sandbox."""
        result = self.call("run_code", code=code)
        assert not result["isError"], result
        return result["_meta"]["sandq/sandbox"]
