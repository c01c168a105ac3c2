"""E2B's own SDK, pointed at a gateway, and plain calls of its protocol."""

from dataclasses import dataclass

from .gateway import KEY, Answer, Gateway
from .venvs import run_client

REQUIREMENTS = ("e2b==2.68.0", "e2b-code-interpreter==2.11.15")
FILES_AND_COMMANDS_PORT, INTERPRETER_PORT = 49983, 49999


def start_gateway(deployment, *args, **options) -> Gateway:
    gateway = Gateway(deployment, *args, **options)
    gateway.wait_for_log("connected to the broker")
    return gateway


def sdk_environment(gateway: Gateway, key: str = KEY) -> dict[str, str]:
    return {"E2B_API_URL": gateway.url, "E2B_SANDBOX_URL": gateway.url, "E2B_API_KEY": key}


def run_sdk(gateway: Gateway, script: str, *args: str, input: str = "", key: str = KEY):
    """Run a script of clients/, and return the JSON that it prints."""
    return run_client(script, REQUIREMENTS, *args, input=input, env=sdk_environment(gateway, key))


@dataclass
class Sandbox:
    """For what the SDK does not send or show."""

    gateway: Gateway
    id: str
    token: str

    @classmethod
    def create(cls, gateway: Gateway, key: str = KEY, **fields) -> "Sandbox":
        answer = gateway.post("/v2/sandboxes", {"templateID": "base"} | fields, key=key)
        assert answer.status == 201, answer.body
        return cls(gateway, answer.json["sandboxID"], answer.json["envdAccessToken"])

    def headers(self, port: int = FILES_AND_COMMANDS_PORT) -> dict[str, str]:
        return {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": str(port),
            "X-Access-Token": self.token,
        }

    def call(self, method: str, path: str, body=None, headers=None) -> Answer:
        """Call inside the sandbox, with its token."""
        headers = self.headers() | (headers or {})
        return self.gateway.call(method, path, body, key=None, headers=headers)

    def kill(self) -> Answer:
        return self.gateway.call("DELETE", f"/sandboxes/{self.id}")
