"""Halts that a trigger has yet to deliver. A row is written with its halt, and deleted on delivery."""

from collections.abc import Iterable
from typing import NamedTuple

from spangate.store.database import Session


class Delivery(NamedTuple):
    id: int
    trigger: str
    event: str  # JSON
    attempts: int


def add(db: Session, now: float, triggers: Iterable[str], event: str) -> None:
    rows = [(trigger, event, now) for trigger in triggers]
    db.many("INSERT INTO outbox (trigger_name, event, due) VALUES (?, ?, ?)", rows)
