import pytest

from support.rollouts import Rollout, hung, mixed, tasks

STRICT = {"min_success": 0.6, "p95_latency_ms": 10000}
CASES = {
    "equal": (tasks(1000), tasks(1000), "promote"),
    "perfect": (tasks(1000, 1), tasks(1000, 1), "promote"),
    "worse": (tasks(1000, 0.7), tasks(1000), "halt regression"),
    "hanging": (mixed(tasks(800), hung(200)), tasks(1000), "halt regression"),
    "all-fail": (tasks(1000, 0), tasks(1000, 0), "halt floor"),
    "ten": (tasks(10), tasks(10), "wait too-few-tasks"),
}


@pytest.mark.parametrize("limits", [{}, STRICT])
@pytest.mark.parametrize("order", ["mixed", "candidate first", "baseline first"])
@pytest.mark.parametrize("case", CASES)
def test_a_thousand_tasks_an_arm(case, order, limits):
    candidate, baseline, expected = CASES[case]
    rollout = Rollout(**limits)
    if order == "mixed":
        rollout.serve(candidate, baseline)
    elif order == "candidate first":
        rollout.run("candidate", candidate).run("baseline", baseline)
    else:
        rollout.run("baseline", baseline).run("candidate", candidate)
    assert rollout.answer().startswith(expected)
