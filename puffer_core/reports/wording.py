"""Words and numbers that the terminal and the pages share."""

import math

from puffer_core.reports.results import Document, Fate

FATES: dict[Fate, str] = {
    "kept": "kept",
    "internal": "removed within its release",
    "historical": "removed by an earlier release",
    "excluded": "excluded",
    "quarantined": "quarantined",
}
NO_MATCH = "Nothing matches this text. Documents match as wholes, so a passage from one does not."


def fate_of(document: Document) -> str:
    names = ", ".join(document.exclusions)
    if document.fate == "excluded":
        return f"excluded by {names}"
    fate = (
        "unique, and not published"
        if document.fate == "kept" and not document.publishes
        else FATES[document.fate]
    )
    return fate + (f", and caught by {names}" if names else "")


def percent(part: float, whole: float = 1) -> str:
    """Never rounds some to none, or most to all."""
    share = part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def similarity(value: float) -> str:
    """Rounded down, so that only equal sets of shingles show as 1."""
    return f"{math.floor(round(value * 1000, 6)) / 1000:.3f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
