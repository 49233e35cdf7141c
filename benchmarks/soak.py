"""Steady traffic with retention on. Memory and the store should level off."""

import time

from workload import POLICY, requests, resident_mb, tasks

from support.service import Served

MINUTES = 15
TASKS_A_SECOND = 100


def soak(folder):
    policy = POLICY.read_text().replace("settle: 2s", "settle: 2s\n  idle: 20s") + "retention: 2m\n"
    # A task that a halt cites is kept for good, so these rules only fail their tasks here.
    policy = policy.replace("        tool:", "        severity: failure\n        tool:")
    with Served(folder, policy) as served:
        began = time.monotonic()
        print("minute  resident MB  store MB  tasks closed")
        for second in range(1, MINUTES * 60 + 1):
            traces = list(tasks(TASKS_A_SECOND))
            traces[0].spans.pop()  # one is abandoned
            for body in requests(traces, 512)[0]:
                served.post(body).raise_for_status()
            if second % 60 == 0:
                store = sum(path.stat().st_size for path in (folder / "data").iterdir()) / 2**20
                closed = served.gate(agent="airline")["candidate"]["tasks"]
                print(
                    f"{second // 60:6} {resident_mb(served.process):12.0f} {store:9.0f} {closed:13}",
                    flush=True,
                )
            time.sleep(max(0, began + second - time.monotonic()))
