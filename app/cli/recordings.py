"""Reading and scoring the files that a command was given."""

from pathlib import Path

from spangate.cli.output import file_progress
from spangate.collector import files
from spangate.collector.errors import InputError
from spangate.collector.trajectory import Trajectory
from spangate.scorer.policy import Policy
from spangate.scorer.scoring import Verdict, score_recording


def score_files(paths: list[Path], policy: Policy) -> list[tuple[Trajectory, Verdict]]:
    """Raises InputError if there is no task: nothing scored is not a pass."""
    reader = policy.reader()
    with file_progress("Scoring", paths) as advance:
        events = [e for record in files.records(paths, advance) for e in files.read_record(record, reader)]
        scored = list(score_recording(events, policy))
    if not scored:
        found = f"none of the {len(events)} spans is an agent, model or tool span" if events else "no spans"
        raise InputError(f"{', '.join(map(str, paths))}: no tasks to score: {found}")
    return scored
