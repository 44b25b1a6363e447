"""Why a document was kept or removed, and what a piece of text matches."""

from bisect import bisect_left
from collections.abc import Sequence

from puffer_core.execution.session import Session
from puffer_core.options import ExplainOptions
from puffer_core.reports import lookup
from puffer_core.reports.evidence import WHOLE, Detail, Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.results import Explanation, Match, Trace
from puffer_core.reports.texts import Text
from puffer_core.rule import Rule

BRIEF = Detail(changes=10_000)


def explain(session: Session, options: ExplainOptions) -> Explanation:
    return session.on_head(lambda head: _explain(Ledger(session, head), options))


def _explain(ledger: Ledger, options: ExplainOptions) -> Explanation:
    commits = ledger.commits_of(options.release)
    traces: list[Trace] = []
    matches: list[Match] = []
    nearest, detail = None, WHOLE if options.whole else BRIEF
    if options.text is not None:
        found, matches, nearest = _matches(ledger, commits, options.text, options, detail)
    else:
        if options.file is not None and options.row is not None:
            places = lookup.by_row(ledger, commits, options.file, options.row)
        else:
            places = lookup.by_id(ledger, commits, str(options.id))
        found, traces = len(places), _traces(ledger, places[: options.limit], options, detail)
    return Explanation(
        corpus=ledger.session.address.url,
        manifest_version=ledger.head.version,
        measure=ledger.rule.measure,
        found=found,
        documents=traces,
        matches=matches,
        threshold=threshold_of(ledger.rule),
        nearest=nearest,
    )


def threshold_of(rule: Rule) -> float:
    """The similarity that a match takes. If the rule names none, that at which half of all pairs match."""
    if rule.verify is not None and rule.method == "minhash":
        return rule.verify
    return bisect_left(range(100), 0.5, key=lambda percent: rule.match_chance(percent / 100)) / 100


def _traces(ledger: Ledger, places: list[Place], options: ExplainOptions, detail: Detail) -> list[Trace]:
    chains = {place: ledger.chain(place) for place in places}
    links = (link.witness for chain in chains.values() for link in _ends(chain))
    evidence = Evidence(ledger, [*places, *links], options)

    def trace(place: Place, chain: list[Removal]) -> Trace:
        document, text = evidence.document(place, detail.whole), evidence.texts[place]
        if not chain:
            return Trace(document=document, witness=None, chain=[], omitted=0)
        first, *rest = _ends(chain)
        return Trace(
            document=document,
            witness=evidence.match(first.witness, text, first.estimate, detail),
            chain=[evidence.match(link.witness, text, None, Detail()) for link in rest],
            omitted=len(chain) - 1 - len(rest),
        )

    return [trace(place, chain) for place, chain in chains.items()]


def _ends(chain: list[Removal]) -> list[Removal]:
    """The links to show: the first few, and the last."""
    return chain[:-1][: LIMITS.chain_links - 1] + chain[-1:]


def _matches(
    ledger: Ledger, commits: Sequence[int], text: str, options: ExplainOptions, detail: Detail
) -> tuple[int, list[Match], Match | None]:
    """How many documents match `text`, the first of them, and if none does the nearest candidate."""
    from puffer_core.reports.search import search

    found, nearest = search(ledger, commits, text)
    listed = [nearest] if nearest else found[: options.limit]
    evidence = Evidence(ledger, (place for place, _ in listed), options)
    given = Text.of(text.encode(errors="surrogatepass").decode(errors="replace"))
    compared = [evidence.match(place, given, estimate, detail) for place, estimate in listed]
    return (0, [], compared[0]) if nearest else (len(found), compared, None)
