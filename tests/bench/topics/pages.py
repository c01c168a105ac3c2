"""A page of /v1/runs at a million runs, beside the same page at a thousand."""

import http.client
import statistics
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

from harness import large_audit
from harness.audit_api import keys_for
from harness.gateway import Gateway

from ..baselines import timed
from ..report import Report, Samples, summarise
from ..stage import Stage

# Few enough that the common values fill a page of the small audit too.
LIMIT = 20
# Filters that never match together make a page look through 20,000 runs, in place of all 300.
BOUNDS = {"one filter": 3, "several filters": 30}


class Audit:
    def __init__(self, stage: Stage, rows: int) -> None:
        large_audit.fill(stage.deployment, rows)
        stage.deployment.sql("VACUUM ANALYZE code_executions")
        self.middle = large_audit.cursor_at(stage.deployment, rows // 2)
        gateway = Gateway(stage.deployment, config=keys_for(*large_audit.TENANTS))
        connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
        self.connection = stage.enter_context(closing(connection))

    def fetch(self, tenant: str, query: dict) -> None:
        path = f"/v1/runs?{urlencode(query | {'limit': LIMIT})}"
        self.connection.request("GET", path, headers={"X-API-Key": tenant})
        body = self.connection.getresponse().read()
        assert body.startswith(b'{"runs":'), f"{path} gave {body[:200]!r}"

    def time(self, tenant: str, query: dict, is_deep: bool, count: int) -> Samples:
        place = {"cursor": self.middle} if is_deep else {}
        return timed(partial(self.fetch, tenant, query | place), count)


def compare(
    report: Report, title: str, audits: dict[int, Audit], filters: Iterable, count: int
) -> None:
    """Gives the rows of the filter whose time grows most."""
    ratios, worst = [], []
    for tenant, query in filters:
        for is_deep in (False, True):
            name = f"{tenant} tenant, {urlencode(query)[:40]}{', deep' if is_deep else ''}"
            small, large = (
                summarise(f"{name}: {rows:,}", [audit.time(tenant, query, is_deep, count)], False)
                for rows, audit in audits.items()
            )
            ratios.append(large.p50_ms / small.p50_ms)
            if ratios[-1] == max(ratios):
                worst = [small, large]
    report.rows += worst
    report.value(f"{title}: the median ratio", statistics.median(ratios), "times")
    report.target(f"{title}: the worst ratio", max(ratios), "<", BOUNDS[title])


def measure_pages(stage: Stage, report: Report) -> None:
    rows = stage.count(1_000_000, 2000)
    other = stage.enter_context(stage.another())
    audits = {1000: Audit(other, 1000), rows: Audit(stage, rows)}
    count = stage.count(30, 1)
    compare(report, "one filter", audits, large_audit.single_filters(), count)
    compare(report, "several filters", audits, large_audit.combined_filters(), count)
