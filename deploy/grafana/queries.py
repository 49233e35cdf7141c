"""PromQL that stays right with several workers, across restarts, and for a version's very first tasks."""

RANGE = "$__range"
RECENT = "$__rate_interval"

EVERYWHERE = 'namespace=~"$namespace"'


def select(metric: str, *matchers: str) -> str:
    return f"spangate_{metric}{{{', '.join((EVERYWHERE, *matchers))}}}"


def _by(labels: str) -> str:
    return f" by ({labels}) " if labels else ""


def stored(series: str, by: str = "") -> str:
    """A gauge from the store, which every worker repeats."""
    return f"max{_by(by)}({series})"


def per_second(series: str, by: str = "") -> str:
    return f"sum{_by(by)}(rate({series}[{RECENT}]))"


def counted(series: str, window: str, by: str = "") -> str:
    """How much a counter grew, on all workers.

    increase() leaves out what a series had counted before its first scrape. For a bad release that may be
    all of its traffic, so a series that began inside the window counts whole, unless it has restarted.
    """
    new = (
        f"max_over_time({series}[{window}])\n"
        f"    unless last_over_time({series}[15m] offset {window})\n"
        f"    unless resets({series}[{window}]) > 0"
    )
    return f"sum{_by(by)}(\n  ({new})\n  or increase({series}[{window}])\n)"


def ratio(part: str, whole: str) -> str:
    """No data where there is no traffic."""
    return f"{part}\n/ ({whole} > 0)"


def success(scope: str, window: str) -> str:
    """Tasks are counted when they first close, so what late spans changed is added."""
    first, gained, lost, everything = (
        counted(series, window, "version")
        for series in (
            select("tasks_total", scope, 'outcome="success"'),
            select("task_revisions_total", scope, 'to="success"'),
            select("task_revisions_total", scope, 'from="success"'),
            select("tasks_total", scope),
        )
    )
    net = f"({first}\n+ {gained}\n- {lost})"
    return f"clamp({ratio(net, everything)}, 0, 1)"


def percentile(percent: int, buckets: str, window: str, by: str = "") -> str:
    """The comparison drops the NaN of an empty histogram."""
    return (
        f"histogram_quantile({percent / 100}, {counted(buckets, window, f'{by}, le' if by else 'le')}) >= 0"
    )
