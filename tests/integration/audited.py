"""What the tests of `sandq audit` and `sandq replay` share."""

import json
import subprocess
import uuid
from contextlib import contextmanager

from harness.paths import sandq_binary
from harness.sanitizers import assert_no_report


def unique(word: str = "x") -> str:
    return f"{word}-{uuid.uuid4().hex[:10]}"


def json_lines(deployment, *args, exit_code: int = 0, **options) -> list[dict]:
    done = deployment.cli(*args, "--json", **options)
    assert done.returncode == exit_code, done.stdout[-4000:] + done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def ids(deployment, *args) -> list[str]:
    return [line["id"] for line in json_lines(deployment, "audit", *args)]


def add_run(deployment, id: str, age: str = "0", **columns) -> int:
    """Insert a finished run, for tests of what becomes of a row. Returns its number."""
    row = {"tenant": "default", "id": id, "status": "ok", "holds_id": False, "worker": "w"}
    row |= {k: json.dumps(v).encode() if isinstance(v, dict) else v for k, v in columns.items()}
    finished = "NULL" if row["status"] == "running" else "now()"
    return deployment.sql(
        f"INSERT INTO code_executions (started_at, finished_at, {', '.join(row)}) "
        f"VALUES (now() - %s::interval, {finished}{', %s' * len(row)}) RETURNING run",
        [age, *row.values()],
    )[0].run


def tables_holding(deployment, text: str) -> list[str]:
    """Search every table, and the planner's samples of them, for text or for bytes."""
    found = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    sources = [row.tablename for row in deployment.sql(found)] + ["pg_stats"]
    patterns = [f"%{text}%", f"%{text.encode().hex()}%"]
    return [
        source
        for source in sources
        if deployment.sql(
            f"SELECT 1 AS x FROM {source} AS t WHERE t::text LIKE ANY (%s)", [patterns]
        )
    ]


@contextmanager
def started(deployment, *args):
    """Run sandq in the background, with pipes for its output."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sandq_binary(), *args], env=deployment.environment(), **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()
            if not process.stderr.closed:
                assert_no_report(process.stderr.read().decode(), f"sandq {args}")


def replay(deployment, *flags, exit_code: int = 0) -> dict[str, dict]:
    lines = json_lines(deployment, "replay", *flags, exit_code=exit_code)
    assert len({line["run"] for line in lines}) == len(lines)
    return {line["id"]: line for line in lines}


def replay_one(deployment, id: str, *flags, exit_code: int = 0) -> dict:
    return replay(deployment, "--id", id, *flags, exit_code=exit_code)[id]


def outcomes(lines: dict) -> list[str]:
    return [line.get("reason", line["verdict"]) for line in lines.values()]


def diffs(line: dict) -> dict[str, str]:
    assert line["verdict"] == "different", line
    return {each["field"]: each["diff"] for each in line["differences"]}


def rewrite(deployment, id: str, column: str, **fields) -> None:
    """Change what the audit holds as a run's job or result."""
    [(stored,)] = deployment.sql(f"SELECT {column} FROM code_executions WHERE id = %s", [id])
    changed = json.dumps(json.loads(bytes(stored)) | fields).encode()
    deployment.sql(f"UPDATE code_executions SET {column} = %s WHERE id = %s", [changed, id])
