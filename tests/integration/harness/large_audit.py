"""An audit of any size whose runs lie as badly as they can for a page's filters."""

from collections.abc import Iterator

from .deployment import Deployment

TENANTS = ("huge", "large", "small")
# `huge` and `small` have the first two values in turn, so two filters can each match half of their
# runs and none together. Only `large` has the third. Only the oldest runs have the last.
NAMES = ("even", "odd", "foreign", "rare")
VALUES = {
    "status": ("ok", "error", "timeout", "memory_limit"),
    "verdict": ("accepted", "wrong_answer", "time_limit", "memory_limit"),
    "language": ("python", "bash", "javascript", "typescript"),
    "session_run": (1, 2, 3, 4),
    **dict.fromkeys(("user", "agent", "batch", "task", "session"), NAMES),
}
FILL = """
INSERT INTO code_executions (tenant, id, holds_id, worker, started_at, finished_at, wall_ms,
    code_preview, job, result,
    status, verdict, language, session_run, user_id, agent_id, batch, task, session)
SELECT tenant, 'job-' || n, true, 'w', moment, moment, mod(n, 100), 'print(1)',
    '{"language":"python","code":"print(1)"}', '{"status":"ok","stdout":"1"}',
    (%(status)s)[kind], (%(verdict)s)[kind], (%(language)s)[kind], (%(session_run)s)[kind],
    (%(user)s)[kind], (%(agent)s)[kind], (%(batch)s)[kind], (%(task)s)[kind], (%(session)s)[kind]
FROM generate_series(1, %(rows)s) AS n,
    LATERAL (SELECT CASE WHEN mod(n, %(rows)s / 200 | 1) = 0 THEN 'small'
                         WHEN mod(n, 3) = 0 THEN 'large' ELSE 'huge' END AS tenant,
             now() - interval '30 days' * (1 - n::float / %(rows)s) AS moment) AS runs,
    LATERAL (SELECT CASE WHEN n <= 120 THEN 4 WHEN tenant = 'large' THEN 3
                         ELSE 1 + mod(n, 2) END AS kind) AS kinds
"""


def fill(deployment: Deployment, rows: int) -> None:
    """Builds the indexes afterwards, which is far quicker. It leaves no statistics."""
    assert deployment.cli("migrate").returncode == 0
    indexes = deployment.sql(
        "SELECT indexname, indexdef FROM pg_indexes "
        "WHERE tablename = 'code_executions' AND indexname NOT LIKE '%pkey'"
    )
    deployment.sql("ALTER TABLE code_executions SET (autovacuum_enabled = false)")
    deployment.sql(f"DROP INDEX {', '.join(index.indexname for index in indexes)}")
    deployment.sql(FILL, {name: list(values) for name, values in VALUES.items()} | {"rows": rows})
    for index in indexes:
        deployment.sql(index.indexdef)


def cursor_at(deployment: Deployment, run: int) -> str:
    query = "SELECT extract(epoch FROM started_at) * 1e6 AS us FROM code_executions WHERE run = %s"
    return f"{int(deployment.sql(query, [run])[0].us)}-{run}"


def single_filters() -> Iterator[tuple[str, dict]]:
    """Pairs of a tenant and a query."""
    for tenant in TENANTS:
        yield from ((tenant, query) for query in ({}, {"id": "job-200"}, {"until": "29d"}))
        yield tenant, {"since": "15d", "until": "10d"}
        for name, (even, _, foreign, rare) in VALUES.items():
            yield from ((tenant, {name: value}) for value in (even, foreign, rare))


def combined_filters() -> Iterator[tuple[str, dict]]:
    """Those that match together, those that never do, and a rare one with a common one."""
    names = list(VALUES)
    for tenant in ("huge", "small"):
        for one, other in zip(names, names[1:] + names[:1], strict=True):
            for kind in (0, 1, 3):
                yield tenant, {one: VALUES[one][0], other: VALUES[other][kind]}
        yield tenant, {name: values[0] for name, values in VALUES.items()}
        yield tenant, {name: values[name == "task"] for name, values in VALUES.items()}
