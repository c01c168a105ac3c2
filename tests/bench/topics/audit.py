"""`sandq audit list` on a large table, from the command's start to its exit."""

import math
from functools import partial

from harness.paths import sandq_binary

from ..baselines import timed
from ..report import Report
from ..stage import Stage, output_of

# Thirty days of runs. Each filter has a common value, and a rare one among the oldest rows, which
# a scan from the newest would reach last.
FILL = """
INSERT INTO code_executions (tenant, id, status, holds_id, worker, started_at, finished_at,
    language, user_id, agent_id, code_hash, exit_code, wall_ms, code_preview, job, result)
SELECT CASE WHEN n = 1 THEN 'rare' ELSE 'tenant-' || mod(n, 10) END, 'job-' || n,
    CASE WHEN n = 2 THEN 'memory_limit' WHEN mod(n, 7) = 0 THEN 'error' ELSE 'ok' END,
    true, 'bench', moment, moment,
    CASE WHEN n = 3 THEN 'typescript' WHEN mod(n, 3) = 0 THEN 'bash' ELSE 'python' END,
    CASE WHEN n = 4 THEN 'rare' ELSE 'user-' || mod(n, 1000) END,
    CASE WHEN n = 5 THEN 'rare' ELSE 'agent-' || mod(n, 50) END,
    encode(sha256(n::text::bytea), 'hex'), 0, 2, 'print(1)',
    '{"language":"python","code":"print(1)"}', '{"status":"ok","stdout":"1"}'
FROM generate_series(1, %(rows)s) AS n,
    LATERAL (SELECT now() - interval '30 days' * (1 - n::float / %(rows)s) AS moment) AS moments
"""
FILTERS = (
    *("", "--id job-6", "--since 2h", "--since 600h", "--until 2h", "--until 700h"),
    *("--status ok", "--status memory_limit", "--language python", "--language typescript"),
    *("--tenant tenant-3", "--tenant rare", "--user user-7", "--user rare"),
    *("--agent agent-7", "--agent rare", "--tenant tenant-7 --status error"),
)


def measure_audit(stage: Stage, report: Report) -> None:
    rows = stage.count(1_000_000, 5000)
    sandq = partial(output_of, sandq_binary(), env=stage.deployment.environment())
    sandq("migrate")
    stage.deployment.sql(FILL, {"rows": rows})
    stage.deployment.sql("VACUUM ANALYZE code_executions")

    def listing(flags: str) -> None:
        assert sandq("audit", "list", "--json", *flags.split()), "it listed nothing"

    count = stage.count(10, 1)
    medians = [
        report.row(
            flags or "no filter", partial(timed, partial(listing, flags), count), False
        ).p50_ms
        for flags in FILTERS
    ]
    slowest = math.nan if any(map(math.isnan, medians)) else max(medians)
    report.target(f"ms for the slowest, at {rows:,} rows", slowest, "<", 200)
