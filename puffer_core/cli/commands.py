"""The commands that create, change and look after a corpus."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import MISSING
from typing import Any, Literal

from puffer_core import summaries
from puffer_core.cli.app import Open, Shown, command
from puffer_core.cli.status import status_lines
from puffer_core.cli.terminal import table
from puffer_core.errors import UsageError
from puffer_core.operations.creation import DEFAULT_FANOUT
from puffer_core.options import (
    CompactOptions,
    GcOptions,
    IngestOptions,
    Option,
    RepairOptions,
    Runner,
    WithdrawOptions,
    load_scorer,
)
from puffer_core.results import Report
from puffer_core.rule import PRESETS, Method, Rule, Shingle

SIMILARITIES = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)

_RULE = [
    Option("preset", str, None, f"Start from one of: {', '.join(PRESETS)}."),
    Option("threshold", float, None, "Choose bands, rows and verification for this Jaccard similarity."),
    Option("method", Method, None, "How documents are sketched."),
    Option("shingle", Shingle, None, "What a shingle is made of."),
    Option("shingle_size", int, None, "How many of those a shingle has."),
    Option("tokenizer", str, None, "For token shingles: a Hugging Face name, or a tokenizer.json file."),
    Option("hashes", int, None, "Hashes in a signature."),
    Option("bits", int, None, "Bits of each hash that a signature keeps: 1 to 4, or 8."),
    Option("bands", int, None, "Bands, each of which gives a key."),
    Option("rows", int, None, "Hashes in a band."),
    Option("verify", str, None, "The similarity that signatures must show, or none for bands alone."),
    Option("bucket_limit", str, None, "The most holders of one key to compare with, or none."),
    Option("distance", int, None, "For SimHash: the most bits in which matches may differ."),
    Option("chains", bool, None, "Whether a match with a document that was itself removed counts."),
]
_SETTINGS = [
    Option("keep_removed", bool, False, "Store rows lost to history, so that withdrawing needs no inputs."),
    Option("fanout", int, None, f"Segments of a level that merge into one. By default {DEFAULT_FANOUT}."),
]
_SCORER = Option("quality_function", str, None, "module:function that scores a list of texts.")
_RUNNER = Option("runner", Literal["threads", "spark"], "threads", "Where the stages run.")


class Created(Report, frozen=True, kw_only=True):
    corpus: str
    created: bool
    rule: Rule
    keep_removed: bool
    fanout: int
    match_chance: dict[float, float]


@command(more=[*_RULE, *_SETTINGS])
def init(open_corpus: Open, keep_removed: bool, fanout: int | None, **rule_options: Any) -> Shown:
    """Create a corpus and fix its rule. Without this, a first ingest creates one with the default rule."""
    given = {name: value for name, value in rule_options.items() if value is not None}
    for name, kind in (("verify", float), ("bucket_limit", int)):
        if name in given:
            given[name] = _number_or_none(name, given[name], kind)
    rule = Rule.from_options(**given) if given else None
    corpus = open_corpus(rule=rule, keep_removed=keep_removed or None, fanout=fanout)
    created, now = corpus.create(), corpus.status()
    chances = {similarity: now.rule.match_chance(similarity) for similarity in SIMILARITIES}
    lines = [
        f"Created {corpus.url}." if created else f"{corpus.url} already exists.",
        f"Rule: {now.rule.describe()}.",
        "",
        *table(
            [f"{now.rule.measure} similarity", "chance of a match"],
            [[f"{s:.2f}", f"{c:7.2%}"] for s, c in chances.items()],
        ),
    ]
    report = Created(
        corpus=corpus.url,
        created=created,
        rule=now.rule,
        keep_removed=now.keep_removed,
        fanout=now.fanout,
        match_chance=chances,
    )
    return Shown(report, lines)


@command(IngestOptions, ["inputs"], [_SCORER, _RUNNER])
def ingest(open_corpus: Open, runner: str, quality_function: str | None, **options: Any) -> Shown:
    """Deduplicate a release and publish it. It is checked against itself and all before it."""
    scorer = load_scorer(quality_function)
    with _runner(runner) as chosen:
        report = open_corpus().ingest(**options, quality_function=scorer, runner=chosen)
    return Shown(report, summaries.ingest_lines(report))


@command(WithdrawOptions, ["release"])
def withdraw(open_corpus: Open, **options: Any) -> Shown:
    """Take a release out as if it had never come. What later releases lost to it comes back."""
    report = open_corpus().withdraw(**options)
    return Shown(report, summaries.withdraw_lines(report, options["block"]))


@command(more=[Option("history", bool, False, "List every release and every commit, not only the latest.")])
def status(open_corpus: Open, history: bool) -> Shown:
    """Show the releases, what is owed, and the history of commits."""
    report = open_corpus().status(full_history=history)
    return Shown(report, status_lines(report, history))


@command(
    arguments=["release"],
    more=[
        Option("release", str, MISSING, "The release."),
        Option("undo", bool, False, "Let it be merged again."),
    ],
)
def protect(open_corpus: Open, release: str, undo: bool) -> Shown:
    """Keep a release's segment out of compaction. Withdrawing it then stays cheap."""
    corpus = open_corpus()
    (corpus.unprotect if undo else corpus.protect)(release)
    return Shown(corpus.status(), [f"{release} is {'no longer ' if undo else ''}protected."])


@command(CompactOptions, more=[_RUNNER])
def compact(open_corpus: Open, runner: str, **options: Any) -> Shown:
    """Merge the segments of every full tier. Ingest and withdraw do this themselves."""
    with _runner(runner) as chosen:
        report = open_corpus().compact(**options, runner=chosen)
    return Shown(report, summaries.compact_lines(report))


@command()
def check(open_corpus: Open) -> Shown:
    """Verify every checksum. Manifest, segments, removals and published files must also agree."""
    report = open_corpus().check()
    return Shown(report, summaries.check_lines(report), report.ok)


@command(RepairOptions, more=[_SCORER])
def repair(open_corpus: Open, quality_function: str | None, **options: Any) -> Shown:
    """Finish whatever is unfinished, and rebuild whatever is damaged."""
    scorer = load_scorer(quality_function)
    report = open_corpus().repair(**options, quality_function=scorer)
    return Shown(report, summaries.repair_lines(report), report.ok)


@command(GcOptions)
def gc(open_corpus: Open, **options: Any) -> Shown:
    """Free superseded and abandoned objects. All that is left of withdrawn releases goes too."""
    report = open_corpus().gc(**options)
    return Shown(report, summaries.gc_lines(report))


def _runner(name: str) -> AbstractContextManager[Runner | None]:
    if name == "threads":
        return nullcontext()
    from puffer_core.stages.spark import own_session

    return own_session()


def _number_or_none(name: str, text: str, kind: type[float] | type[int]) -> float | None:
    try:
        return None if text.lower() == "none" else kind(text)
    except ValueError:
        raise UsageError(f"{name} must be a number, or none; got {text!r}.") from None
