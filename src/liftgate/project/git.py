"""What liftgate asks of git."""

import getpass
import subprocess
from contextlib import suppress

from liftgate.project.folder import Project


def git(project: Project, *arguments: str) -> str | None:
    """Its output, or None if it has none or fails. An image may hold a project and no git."""
    command = ["git", "-C", str(project.root), *arguments]
    with suppress(OSError, subprocess.CalledProcessError):
        finished = subprocess.run(command, capture_output=True, text=True, check=True)
        return finished.stdout.strip() or None
    return None


def author(project: Project) -> str:
    """Whoever git would name for a commit, or else the account."""
    if identity := git(project, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"):
        return identity.rsplit(maxsplit=2)[0]
    with suppress(KeyError, OSError):
        return git(project, "config", "user.name") or getpass.getuser()
    return "unknown"
