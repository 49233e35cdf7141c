"""How far a judge's yes or no agrees with labels."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

_DRAWS = 4000


class Matrix(NamedTuple):
    both_yes: float
    label_only: float
    judge_only: float
    both_no: float


class Estimate(msgspec.Struct):
    """None where the counts do not define it."""

    value: float | None
    interval: tuple[float, float] | None  # 95%


class Cell(Estimate):
    """Its value is its share of the pairs."""

    count: int


class Calibration(msgspec.Struct):
    pairs: int
    matrix: dict[str, Cell]
    agreement: Estimate
    kappa: Estimate
    sensitivity: Estimate  # of what is labelled yes, the share to which the judge says yes
    specificity: Estimate  # the same for no


def calibrate(pairs: Iterable[tuple[bool, bool]]) -> Calibration:
    """From pairs of a label and the judge's answer, which are taken to be independent of each other.

    Intervals are the middle 95% under Jeffreys' prior, by seeded draws. Unlike the usual formula for kappa
    or a bootstrap, they do not shrink to a point when a few pairs all agree.
    """
    counts = Counter(pairs)
    seen = Matrix(*(counts[label, judged] for label in (True, False) for judged in (True, False)))
    chance = random.Random(0)
    draws = [Matrix(*(chance.gammavariate(count + 0.5, 1) for count in seen)) for _ in range(_DRAWS)]

    def estimate(figure: Callable[[Matrix], float]) -> Estimate:
        try:
            value = figure(seen)
        except ZeroDivisionError:
            return Estimate(None, None)
        return Estimate(value, _middle(sorted(map(figure, draws)), value))

    def cell(index: int) -> Cell:
        share = estimate(lambda m: m[index] / sum(m))
        return Cell(share.value, share.interval, int(seen[index]))

    return Calibration(
        pairs=counts.total(),
        matrix={name: cell(index) for index, name in enumerate(Matrix._fields)},
        agreement=estimate(lambda m: (m.both_yes + m.both_no) / sum(m)),
        kappa=estimate(kappa),
        sensitivity=estimate(lambda m: m.both_yes / (m.both_yes + m.label_only)),
        specificity=estimate(lambda m: m.both_no / (m.both_no + m.judge_only)),
    )


def kappa(matrix: Matrix) -> float:
    """Cohen's, in its form for two classes."""
    a, b, c, d = matrix
    return 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def _middle(ordered: Sequence[float], value: float) -> tuple[float, float]:
    tail = len(ordered) // 40
    return min(ordered[tail], value), max(ordered[-tail - 1], value)  # no draw reaches 0 or 1, as a count can
