"""What a page of /v1/runs reads at a million runs, by PostgreSQL's own count of blocks."""

from contextlib import closing

import pytest

from harness import Deployment, large_audit
from harness.audit_api import Reader, keys_for
from harness.gateway import Gateway
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

BLOCKS = """
SELECT heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit AS blocks
FROM pg_statio_user_tables WHERE relname = 'code_executions'
"""
# A connection reports its counts as it ends.
END_READERS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'sandq' AND query = 'ROLLBACK'
"""
# The table has about 35,000, and an index 5,000.
MOST_FOR_ONE_FILTER = 200
MOST_FOR_EACH_SCAN = 2500


@pytest.fixture(scope="module")
def audit(_services, tmp_path_factory):
    with closing(Deployment(_services, tmp_path_factory.mktemp("large"))) as deployment:
        large_audit.fill(deployment, 1_000_000)
        yield deployment


@pytest.fixture(scope="module")
def gateway(audit):
    return Gateway(audit, config=keys_for(*large_audit.TENANTS))


@pytest.fixture(scope="module", params=["with no statistics", "analyzed"])
def middle(request, audit):
    """A cursor for the middle of the audit."""
    if request.param == "analyzed":
        audit.sql("VACUUM ANALYZE code_executions")
    return large_audit.cursor_at(audit, 500_000)


def blocks_per_page(audit, reader: Reader, query: dict, middle: str) -> float:
    """The mean of the first page and one deep in the list, in both orders."""
    before = audit.sql(BLOCKS)[0].blocks
    for order in ("newest", "oldest"):
        reader.read("/v1/runs", **query, order=order)
        reader.read("/v1/runs", **query, order=order, cursor=middle)
    wait_until(lambda: not audit.sql(END_READERS), 30, "the gateway's connections to end")
    return wait_until(lambda: audit.sql(BLOCKS)[0].blocks - before, 30, "their counts") / 4


def test_a_page_under_one_filter_reads_little(audit, gateway, middle):
    for tenant, query in large_audit.single_filters():
        blocks = blocks_per_page(audit, Reader(gateway, tenant), query, middle)
        print(tenant, query, blocks)
        assert blocks < MOST_FOR_ONE_FILTER, (tenant, query)


def test_a_page_under_several_reads_a_bounded_part(audit, gateway, middle):
    for tenant, query in large_audit.combined_filters():
        blocks = blocks_per_page(audit, Reader(gateway, tenant), query, middle)
        print(tenant, query, blocks)
        assert blocks < MOST_FOR_EACH_SCAN * (len(query) + 1), (tenant, query)


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_short_pages_lead_to_every_run_that_matches(audit, gateway, order):
    runs = sorted(
        row.run
        for row in audit.sql(
            "UPDATE code_executions SET agent_id = 'odd' WHERE tenant = 'huge' "
            "AND user_id = 'even' AND mod(run, 9998) = 2 RETURNING run"
        )
    )
    pages = list(Reader(gateway, "huge").pages(user="even", agent="odd", order=order))
    found = [run["run"] for page in pages for run in page["runs"]]
    assert found == (runs if order == "oldest" else runs[::-1])
    assert len(runs) > 50
    assert 10 < len(pages) < 20
