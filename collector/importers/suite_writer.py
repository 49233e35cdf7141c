"""Cases as a suite file."""

import hashlib

import msgspec

from spangate.collector.importers.base import Case


def suite(cases: list[Case]) -> bytes:
    """The revision follows from the cases, so two models' files of one benchmark release share it."""
    ordered = sorted(cases, key=lambda case: (len(case.id), case.id))  # puts 2 before 10
    revision = hashlib.sha256(msgspec.json.encode(ordered, order="sorted")).hexdigest()[:12]
    return msgspec.json.format(msgspec.json.encode({"revision": revision, "cases": ordered})) + b"\n"
