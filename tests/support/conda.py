"""Programs from conda-forge, installed once into the cache."""

import fcntl
import shutil
import subprocess

from support.paths import CACHE, unavailable


def program(name, package):
    """The path of the program `name` of a pinned package, such as ("kubectl", "kubernetes-client=1.34.3")."""
    prefix = CACHE / "conda" / package.replace("=", "-")
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # An environment cannot be moved into place once it is made, so runs take turns instead.
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            _install(package, prefix)
            complete.touch()
    return prefix / "bin" / name


def _install(package, prefix):
    if not shutil.which("micromamba"):
        unavailable(f"install micromamba, which fetches {package} from conda-forge")
    shutil.rmtree(prefix, ignore_errors=True)
    command = ["micromamba", "create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge"]
    result = subprocess.run([*command, package], capture_output=True, text=True)
    if result.returncode:
        unavailable(f"micromamba could not install {package}: {result.stderr[-1000:]}")
