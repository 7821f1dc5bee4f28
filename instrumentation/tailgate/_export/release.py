"""The release, when the application names none."""

import os
import re
from pathlib import Path

_VARIABLES = (
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "CIRCLE_SHA1",
    "BUILDKITE_COMMIT",
    "BITBUCKET_COMMIT",
    "CODEBUILD_RESOLVED_SOURCE_VERSION",
    "BUILD_SOURCEVERSION",
    "GIT_COMMIT",
    "SOURCE_VERSION",
    "HEROKU_SLUG_COMMIT",
    "RENDER_GIT_COMMIT",
    "RAILWAY_GIT_COMMIT_SHA",
    "VERCEL_GIT_COMMIT_SHA",
    "K_REVISION",
)
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


def default_release() -> str:
    release = next(filter(None, (os.environ.get(key, "").strip() for key in _VARIABLES)), "")
    try:
        release = release or _git_commit(Path.cwd())
    except (OSError, ValueError):
        return ""
    return release[:12] if _COMMIT.fullmatch(release) else release


def _git_commit(start: Path) -> str:
    """Read from the files, because running git would stall the first request."""
    git = next((path for each in (start, *start.parents) if (path := each / ".git").exists()), None)
    if git is None:
        return ""
    if git.is_file():  # a worktree or submodule
        git = git.parent / _read(git).removeprefix("gitdir:").strip()
    head = _read(git / "HEAD")
    if head.startswith("ref:"):
        ref = head.removeprefix("ref:").strip()
        common = git / _read(git / "commondir")
        packed = re.search(rf"^(\w+) {re.escape(ref)}$", _read(common / "packed-refs"), re.M)
        head = _read(common / ref) or (packed[1] if packed else "")
    return head if _COMMIT.fullmatch(head) else ""


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip() if path.is_file() else ""
