"""Releases that have left the corpus, so that asking for one does not read like a mistake."""

from puffer_core.catalog.manifest import Manifest, Release, Withdrawal
from puffer_core.errors import UsageError


def gone(head: Manifest) -> list[Withdrawal]:
    """The last withdrawal of each release that has left, earliest first. A blocked one has not left."""
    live = {release.commit for release in head.releases}
    return [*{one.release.commit: one for one in head.withdrawals if one.release.commit not in live}.values()]


def when_and_why(withdrawal: Withdrawal) -> str:
    by = withdrawal.by
    verb = "replaced" if by.kind == "replace" else "withdrawn"
    return f"{verb} on {by.time[:10]}" + (f" ({by.reason})" if by.reason else "")


def require_live(head: Manifest, name: str) -> Release:
    if not head.find(name) and (theirs := [one for one in gone(head) if one.release.name == name]):
        raise UsageError(f"Release {name!r} was {when_and_why(theirs[-1])}.")
    return head.require(name)
