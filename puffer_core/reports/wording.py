"""Words and numbers that the terminal and the pages share."""

import math

from puffer_core.catalog.manifest import ExclusionKind
from puffer_core.reports.results import Document, Explanation, Fate

FATES: dict[Fate, str] = {
    "kept": "kept",
    "internal": "removed within its release",
    "historical": "removed by an earlier release",
    "excluded": "excluded",
    "quarantined": "quarantined",
}
WITNESS = "the earlier document that a removed one was found to repeat"
MEASURES = {
    "Jaccard": "the share of two texts' shingles (short overlapping stretches) that both have, from 0 to 1",
    "cosine": "how alike two texts are in which words they use and how often, from 0 to 1",
}
CLUSTER = (
    "A cluster is a kept document, with every document that was removed as a copy of it or of its copies."
)
EXCLUSION_KINDS: dict[ExclusionKind, str] = {
    "ids": "Erases the rows with the listed ids, and their copies.",
    "copies": "Erases every copy of the given texts.",
    "block": "Erases a release, and every copy of its documents.",
    "values": "Erases the rows with a listed value.",
    "domains": "Erases the rows from the listed sites.",
    "passages": "Holds out the documents that contain an item of a benchmark.",
}
ESTIMATE = "an estimate from the two documents' hashes, which is what the rule acts on"


def no_match(found: Explanation) -> str:
    needed = f"a {found.measure} similarity of about {found.threshold:g} or more"
    nearest = "This is the nearest candidate." if found.nearest else "No document is even a candidate."
    return f"Nothing matches this text. That takes {needed}, over both whole texts. {nearest}"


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
