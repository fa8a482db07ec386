"""What the repository says about a ref and about the working tree."""

import subprocess

from . import ROOT, CannotRunError


def git(*arguments):
    """Its output, or None where it fails, as it does outside a clone."""
    try:
        done = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout


def commit_of(ref):
    found = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not found:
        raise CannotRunError(f"git knows no commit {ref!r} here. Is it misspelt, or not fetched?")
    return found.decode().strip()


def tree_state():
    head = git("rev-parse", "--verify", "--quiet", "HEAD")
    changes = git("--no-optional-locks", "status", "--porcelain")
    return {"commit": head.decode().strip() if head else None, "dirty": bool(changes)}


def label_of(state):
    return (state["commit"] or "unknown")[:7] + "+" * state["dirty"]
