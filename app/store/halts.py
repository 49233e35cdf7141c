"""The latch on a version, and the findings that set it."""

from typing import NamedTuple

import msgspec

from spangate.store.database import Session

UNKNOWN = ""  # the agent or version of a finding that no span has attributed
KEPT = 100  # findings of one halt. A halted version that goes on serving would otherwise fill the store.


class Halt(NamedTuple):
    id: int
    at: float
    agent: str
    version: str
    code: str
    message: str
    task: str | None
    rule: str | None
    anchors: str | None
    retracted: int


_SELECT = f"SELECT {', '.join(Halt._fields)} FROM halts"
_UNATTRIBUTED = "reset_at IS NULL AND noted = 0 AND (agent = '' OR version = '')"


def add(
    db: Session,
    now: float,
    agent: str,
    version: str,
    code: str,
    message: str,
    task: str | None = None,
    rule: str | None = None,
    anchors: list[str] | None = None,
) -> bool:
    """Returns whether this halts a version that was not halted."""
    earlier = "SELECT 1 FROM halts WHERE agent = ? AND version = ? AND reset_at IS NULL LIMIT 1 OFFSET ?"
    db.run(
        "INSERT INTO halts (kept, at, agent, version, code, message, task, rule, anchors)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        int(db.one(earlier, agent, version, KEPT - 1) is None),
        *(now, agent, version, code, message, task, rule, msgspec.json.encode(anchors or []).decode()),
    )
    if UNKNOWN in (agent, version):
        return False
    return (
        db.run("INSERT INTO halted_versions VALUES (?, ?, ?) ON CONFLICT DO NOTHING", agent, version, now) > 0
    )


def of_task(db: Session, task: str) -> list[Halt]:
    """Acknowledged ones too."""
    return [Halt(*row) for row in db.all(f"{_SELECT} WHERE task = ?", task)]


def standing(db: Session, agent: str, version: str, limit: int, since: float = 0) -> list[Halt]:
    query = f"{_SELECT} WHERE agent = ? AND version = ? AND reset_at IS NULL AND at > ? ORDER BY id LIMIT ?"
    return [Halt(*row) for row in db.all(query, agent, version, since, limit)]


def mark_retracted(db: Session, halt: Halt, retracted: bool) -> None:
    db.run("UPDATE halts SET retracted = ? WHERE id = ?", int(retracted), halt.id)


def reword(db: Session, halt: Halt, message: str) -> None:
    db.run("UPDATE halts SET message = ? WHERE id = ?", message, halt.id)


def follow_task(db: Session, old: str, new: str) -> None:
    """A trace turned out to be part of a named task."""
    db.run("UPDATE halts SET task = ? WHERE task = ?", new, old)


def remove(db: Session, halt: Halt) -> None:
    db.run("DELETE FROM halts WHERE id = ?", halt.id)


def acknowledge(db: Session, now: float, agent: str, version: str) -> int:
    """Lift the latch. The rows stay, so that the same findings do not set it again."""
    db.run("DELETE FROM halted_versions WHERE agent = ? AND version = ?", agent, version)
    # Someone has now seen these. They still hold the versions that have not been reset.
    could_be = "agent IN (?, '') AND version IN (?, '')"
    db.run(f"UPDATE halts SET noted = 1 WHERE {_UNATTRIBUTED} AND {could_be}", agent, version)
    change = "UPDATE halts SET reset_at = ? WHERE agent = ? AND version = ? AND reset_at IS NULL"
    return db.run(change, now, agent, version)


def halted_versions(db: Session) -> set[tuple[str, str]]:
    """Those that are latched, and those with a rollout that is."""
    rollouts = "SELECT agent, version FROM comparisons WHERE halt IS NOT NULL"
    return {
        (row[0], row[1]) for row in db.all(f"SELECT agent, version FROM halted_versions UNION {rollouts}")
    }


def unattributed(db: Session, limit: int) -> list[Halt]:
    """The newest first."""
    return [Halt(*row) for row in db.all(f"{_SELECT} WHERE {_UNATTRIBUTED} ORDER BY id DESC LIMIT ?", limit)]


def count_unattributed(db: Session) -> int:
    return int(db.value(f"SELECT count(*) FROM halts WHERE {_UNATTRIBUTED}"))
