"""Reading and scoring the files that a command was given."""

from pathlib import Path

from spangate.cli.output import file_progress, warn
from spangate.collector import files
from spangate.collector.errors import InputError
from spangate.collector.events import Event
from spangate.collector.grouping import shows_task
from spangate.collector.harness import believe_harness
from spangate.collector.trajectory import Trajectory
from spangate.scorer.policy import Policy
from spangate.scorer.scoring import Verdict, score_recording


def read_files(paths: list[Path], policy: Policy) -> list[Event]:
    """Raises InputError if there is no task: nothing scored is not a pass."""
    skipped: list[Path] = []
    reader = policy.reader()
    with file_progress("Reading", paths) as advance:
        records = files.records(paths, advance, skipped.append)
        events = [event for record in records for event in files.read_record(record, reader)]
    believe_harness(events, policy.services.gateways)
    warn_of_skipped(skipped)
    if malformed := sum(event.malformed for event in events):
        warn(f"{malformed} of the spans had an unexpected shape, and some of their details were lost")
    if not any(map(shows_task, events)):
        found = f"none of the {len(events)} spans is an agent, model or tool span" if events else "no spans"
        raise InputError(f"{', '.join(map(str, paths))}: no tasks to score: {found}")
    return events


def score_files(paths: list[Path], policy: Policy) -> list[tuple[Trajectory, Verdict]]:
    return list(score_recording(read_files(paths, policy), policy))


def warn_of_skipped(skipped: list[Path]) -> None:
    if skipped:
        names = ", ".join(path.name for path in skipped[:3]) + (", ..." if len(skipped) > 3 else "")
        warn(f"skipped {len(skipped)} of the files, which are not traces: {names}")
