"""How much of a long text or list is compared and shown."""

from dataclasses import dataclass


@dataclass(slots=True)
class Limits:
    """Code reads `LIMITS` each time, so that a test can reach a limit with a small input."""

    text_characters: int = 1_000_000  # of one text; comparing it takes fifty times as many bytes
    diff_words: int = 50_000  # aligning texts with little in common takes quadratic time
    chain_links: int = 8  # shown of one chain of witnesses
    page_size: int = 20  # items on one page of a list
    heat_map_releases: int = 12  # the earlier ones share one column


LIMITS = Limits()
