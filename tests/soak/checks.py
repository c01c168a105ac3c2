"""What must hold after a run. Each check gives a line for every breach."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import psycopg2

from harness import Deployment

from .fleet import Footprint
from .traffic import Traffic, digest

# The allocator's slack, and connections to the database and the engine that open when first needed.
ALLOWED_GROWTH = {"memory_kb": 4096, "descriptors": 8, "volumes": 0}


def recorded_results(deployment: Deployment) -> Iterator[tuple[str, dict]]:
    with closing(psycopg2.connect(deployment.database_url)) as connection:
        # With a name, it fetches a few rows at a time.
        cursor = connection.cursor("results")
        cursor.execute("SELECT id, result FROM code_executions WHERE result IS NOT NULL")
        for job_id, result in cursor:
            yield job_id, json.loads(bytes(result))


def audit_breaches(deployment: Deployment, traffic: Traffic) -> Iterator[str]:
    rows: Counter[str] = Counter()
    for job_id, result in recorded_results(deployment):
        rows[job_id] += 1
        if rows[job_id] == 2 and result["status"] != "invalid":
            yield f"{job_id} has two recorded results"
        if job_id in traffic.answers and traffic.answers[job_id] != digest(result):
            yield f"{job_id} has a recorded result that is not its reply"
    yield from (f"{job_id} has no recorded result" for job_id in traffic.answers.keys() - rows)
    for row in deployment.sql("SELECT id FROM code_executions WHERE status = 'running'"):
        yield f"{row.id} is still recorded as running"


def growth(footprints: list[Footprint], name: str) -> list[str]:
    values = [getattr(footprint, name) for footprint in footprints]
    return [f"from {values[0]} to {v}" for v in values if v > values[0] + ALLOWED_GROWTH[name]]


def judge(
    deployment: Deployment, traffic: Traffic, footprints: list[Footprint]
) -> dict[str, list[str]]:
    return {
        "no job is lost": [f"{job_id} has no reply" for job_id in traffic.awaited],
        "each result is right": traffic.wrong,
        "no job has two results": [f"{job_id} has two" for job_id in traffic.contradicted],
        "the audit has each reply, once": list(audit_breaches(deployment, traffic)),
        "no checkpoint is left": [
            row.name for row in deployment.sql("SELECT name FROM checkpoints")
        ],
        "memory stays flat": growth(footprints, "memory_kb"),
        "descriptors stay flat": growth(footprints, "descriptors"),
        "no container is left": [f"{f.containers} at rest" for f in footprints if f.containers],
        "volumes stay flat": growth(footprints, "volumes"),
    }
