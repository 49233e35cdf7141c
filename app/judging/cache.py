"""Verdicts on disk, a file each, so that judging the same again asks nothing."""

import os
import tempfile
from pathlib import Path

import msgspec

from spangate.collector.errors import InputError
from spangate.judging.settings import Judge
from spangate.scorer.judges.dossier import Dossier, digest
from spangate.scorer.judges.judgment import Judgment
from spangate.scorer.judges.prompts import prompt_sha256


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spangate" / "judgments"


class Cache:
    def __init__(self, folder: Path, judge: Judge) -> None:
        self._folder, self._judge = folder, judge
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            why = f"{error.strerror}; give another --cache, or --no-cache"
            raise InputError(f"{folder}: cannot keep verdicts there: {why}") from None

    def get(self, dossier: Dossier) -> Judgment | None:
        try:
            judgment = msgspec.json.decode(self._path(dossier).read_bytes(), type=Judgment)
            judgment.overall = self._judge.overall(judgment.scores)  # the weights may have changed
        except (OSError, ValueError, KeyError):
            return None  # absent or half written, so the judge is asked again
        judgment.cached = True
        return judgment

    def put(self, dossier: Dossier, judgment: Judgment) -> None:
        """Only a whole verdict is kept. Raises OSError."""
        if judgment.error is None and not judgment.unread_steps:
            self._path(dossier).write_bytes(msgspec.json.encode(judgment))

    def _path(self, dossier: Dossier) -> Path:
        judge = self._judge
        asked = [judge.base_url, judge.model, prompt_sha256(judge, dossier.rubric)]
        shown = [dossier.task_sha256, dossier.case_sha256, dossier.findings]
        return self._folder / f"{digest([asked, shown])}.json"
