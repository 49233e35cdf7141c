"""Reading the config file again when it changes, or when asked to."""

import logging
from collections.abc import Callable
from pathlib import Path

from spangate.collector.errors import InputError
from spangate.config import Config, load_config
from spangate.terminal import printable

log = logging.getLogger("spangate")


class Reloader:
    def __init__(self, path: Path, apply: Callable[[Config], None], loaded: bytes | None) -> None:
        """`loaded` is what the file held before the config in use was read. `apply` may raise InputError."""
        self._path = path
        self._apply = apply
        self._tried = self._seen = loaded
        self.asked = False
        self.ok = True

    def check(self) -> None:
        """Call it about once a second. A change must be seen twice, since half a file can be a valid one."""
        content, before = content_of(self._path), self._seen
        self._seen = content
        if not (self.asked or self._tried != content == before):
            return
        self._tried, self.asked = content, False
        try:
            self._apply(load_config(self._path))
        except InputError as error:
            self.ok = False
            for line in str(error).split("\n"):
                log.error("the new config is refused, and the old one stays: %s", printable(line))
        else:
            self.ok = True
            log.info("reloaded %s", self._path)


def content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
