"""One commit of a git repository, without its history. Patches go to the index, where no link is followed."""

import os
import subprocess
from pathlib import Path

from spangate.collector.errors import InputError

_PATIENCE = 300  # seconds


class GitError(InputError):
    pass


class Checkout:
    def __init__(self, path: Path) -> None:
        self.path = path

    def fetch(self, repository: str, commit: str) -> None:
        """Later commits stay out, since one of them may be the answer."""
        self.path.mkdir()
        self.git("init", "--quiet", "--template=")
        if os.path.isdir(repository):  # which can also expand a short name
            asked = ("-C", repository, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
            commit = self.git(*asked, as_user=True).strip()
        self.git("fetch", "--quiet", "--depth=1", "--no-tags", "--", repository, commit, as_user=True)
        self.git("update-ref", "--no-deref", "HEAD", "FETCH_HEAD^{commit}")
        (self.path / ".git" / "FETCH_HEAD").unlink()
        self.git("read-tree", "HEAD")

    def apply(self, patch: str) -> None:
        """Raises GitError, and then has changed nothing."""
        whole = patch if patch.endswith("\n") else patch + "\n"
        self.git("apply", "--cached", "--whitespace=nowarn", given=whole)

    def changed(self) -> list[str]:
        return self.git("diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")[:-1]

    def restore(self, paths: list[str]) -> None:
        if paths:
            self.git("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", given="\0".join(paths))

    def write_files(self) -> None:
        self.git("checkout-index", "--all", "--force")

    def git(self, *arguments: str, given: str = "", as_user: bool = False, good: int = 0) -> str:
        """Only `as_user` are the user's settings read: credentials are needed, hooks and filters are not."""
        # Inside a git hook, GIT_DIR and its kin name the user's own repository.
        kept = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG") if as_user else ()
        env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(kept)}
        env |= {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0"}
        if not as_user:
            env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            env=env,
            input=given.encode(errors="replace"),
            capture_output=True,
            timeout=_PATIENCE,
        )
        if done.returncode not in (0, good):
            raise GitError(f"git: {' '.join(done.stderr.decode(errors='replace').split())[:500]}")
        return done.stdout.decode(errors="surrogateescape")
