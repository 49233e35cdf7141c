"""Up to what moment each partition has been read.

The end offsets are noted at time T. Once a partition's position passes its note, everything that was
in it at T has been read. This needs no timestamps in the records, and works on an idle topic.
"""

from collections import defaultdict
from collections.abc import Mapping

_MAX_NOTES = 1024


class Progress:
    def __init__(self) -> None:
        self._notes: dict[int, list[tuple[float, int]]] = defaultdict(list)
        self.lag: dict[int, int] = {}  # records still to read, by partition

    def advance(self, now: float, ends: Mapping[int, int], positions: Mapping[int, int]) -> dict[int, float]:
        """The moments newly reached. `now` must be from before `ends` were asked for."""
        reached = {}
        for partition in self._notes.keys() - positions.keys():
            del self._notes[partition]
        for partition, position in positions.items():
            notes = [*self._notes[partition], (now, ends[partition])]
            if passed := [moment for moment, end in notes if end <= position]:
                reached[partition] = passed[-1]
            waiting = [(moment, end) for moment, end in notes if end > position]
            self._notes[partition] = waiting if len(waiting) <= _MAX_NOTES else waiting[::2]
        self.lag = {partition: max(0, ends[partition] - at) for partition, at in positions.items()}
        return reached
