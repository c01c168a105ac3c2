"""Snapshots and forks as a client sees them, and what the store holds of them."""

import uuid

from .sessions import Session, ok


def snapshot(session: Session, name: str | None = None) -> str:
    name = name or uuid.uuid4().hex
    ok(session.step("snapshot", snapshot=name))
    return name


def try_fork(session: Session, name: str, **fields) -> dict:
    """Open `session` from the snapshot, and return the result."""
    result = session.step("open", **{"from": name}, **fields)
    session.worker = result.get("worker", "")
    return result


def fork(client, name: str, **fields) -> Session:
    session = Session(client)
    ok(try_fork(session, name, **fields))
    return session


def chunks(deployment) -> dict[str, int]:
    """The size of each stored chunk of a checkpoint, by its hash."""
    query = "SELECT hash, size FROM blobs WHERE kind = 'checkpoint' AND state = 'stored'"
    return {row.hash: row.size for row in deployment.sql(query)}


def chunks_in(deployment, name: str) -> set:
    query = (
        "SELECT hash, blobs.size FROM checkpoints JOIN blobs ON blobs.id = ANY (chunks)"
        " WHERE name = %s"
    )
    return set(deployment.sql(query, [name]))


def bytes_added(deployment, session: Session, name: str) -> int:
    """Take a snapshot, and return the size of its chunks that the last one of that name lacked."""
    before = chunks_in(deployment, name)
    snapshot(session, name)
    return sum(row.size for row in chunks_in(deployment, name) - before)
