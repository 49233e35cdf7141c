from pathlib import Path

from support.waiting import wait_for


def wait_until_gone(pid):
    """A zombie counts: in a container nobody may reap an orphan."""

    def gone():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "ZX"
        except OSError:
            return True

    wait_for(gone, what=f"process {pid} to end")
