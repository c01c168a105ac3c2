"""What the tests of the audit's HTTP routes share."""

from urllib.parse import urlencode

from .gateway import Answer, Gateway


def keys_for(*tenants: str) -> str:
    """Settings with a key for each tenant that reads its audit, and is the tenant's name."""
    rows = [f'{t} = {{ tenant = "{t}"; key = "{t}"; audit = true; }};' for t in tenants]
    return f"gateway = {{ keys = {{ {' '.join(rows)} }}; }};"


class Reader:
    """Calls a gateway with one key."""

    def __init__(self, gateway: Gateway, key: str) -> None:
        self.gateway = gateway
        self.key = key

    def get(self, path: str, **query) -> Answer:
        return self.gateway.get(f"{path}?{urlencode(query)}" if query else path, key=self.key)

    def read(self, path: str, **query) -> dict:
        answer = self.get(path, **query)
        assert answer.status == 200, answer.body
        return answer.json

    def pages(self, **query):
        while True:
            page = self.read("/v1/runs", **query)
            yield page
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def runs(self, **query) -> list[dict]:
        return [run for page in self.pages(**query) for run in page["runs"]]

    def numbers(self, **query) -> list[int]:
        return [run["run"] for run in self.runs(**query)]

    def run_job(self, **job) -> int:
        """Returns the number of its run."""
        answer = self.gateway.post("/v1/jobs", job, key=self.key)
        assert answer.status == 200, answer.body
        return self.numbers(id=answer.json["id"])[0]

    def replay(self, run: int) -> Answer:
        return self.gateway.post(f"/v1/runs/{run}/replay", None, key=self.key)
