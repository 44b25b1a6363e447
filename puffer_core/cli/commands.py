"""The commands that create, change and look after a corpus."""

from dataclasses import MISSING
from typing import Any

from puffer_core import summaries
from puffer_core.cli.app import CommandResult, OpenCorpus, app, command
from puffer_core.cli.runners import RUNNER, choosing_runner
from puffer_core.cli.status import status_lines
from puffer_core.cli.terminal import printable, table
from puffer_core.errors import UsageError
from puffer_core.operations.creation import DEFAULT_FANOUT
from puffer_core.options import (
    CompactOptions,
    ExcludeOptions,
    GcOptions,
    IngestOptions,
    LiftOptions,
    Option,
    ReorderOptions,
    RepairOptions,
    WithdrawOptions,
    load_scorer,
    locations,
)
from puffer_core.results import Report
from puffer_core.rule import PRESETS, Method, Rule, Shingle
from puffer_core.storage.locations import is_local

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
    Option("keep_removed", bool, False, "Store removed rows, so that bringing them back needs no inputs."),
    Option("newest_wins", bool, False, "Of two releases with the same priority, the later one comes first."),
    Option("fanout", int, None, f"Segments of a level that merge into one. By default {DEFAULT_FANOUT}."),
]
_SCORER = Option("quality_function", str, None, "module:function that scores a list of texts.")
_OUTPUT = Option("output", str, None, "With --dry-run: a new folder for the removal list and a report.")


class Created(Report, frozen=True, kw_only=True):
    """What `puffer init --json` prints."""

    corpus: str
    created: bool
    rule: Rule
    keep_removed: bool
    newest_wins: bool
    fanout: int
    match_chance: dict[float, float]


@command(more=[*_RULE, *_SETTINGS])
def init(
    open_corpus: OpenCorpus, keep_removed: bool, newest_wins: bool, fanout: int | None, **rule_options: Any
) -> CommandResult:
    """Create a corpus and fix its rule. Without this, a first ingest creates one with the default rule."""
    given = {name: value for name, value in rule_options.items() if value is not None}
    for name, kind in (("verify", float), ("bucket_limit", int)):
        if name in given:
            given[name] = _number_or_none(name, given[name], kind)
    rule = Rule.from_options(**given) if given else None
    corpus = open_corpus(
        rule=rule, keep_removed=keep_removed or None, newest_wins=newest_wins or None, fanout=fanout
    )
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
        newest_wins=now.newest_wins,
        fanout=now.fanout,
        match_chance=chances,
    )
    return CommandResult(report, lines)


@command(IngestOptions, ["inputs"], [_SCORER, RUNNER, _OUTPUT])
def ingest(open_corpus: OpenCorpus, quality_function: str | None, **options: Any) -> CommandResult:
    """Deduplicate a release and publish it. It is checked against itself and all before it."""
    corpus, scorer = open_corpus(), load_scorer(quality_function)

    def input_sizes() -> list[int]:
        from puffer_core.documents.discover import find_inputs

        return [file.source.size for file in find_inputs(corpus.session().sources, options["inputs"]).files]

    # A dry run may have no right to write, and a model or a GPU is loaded once.
    is_one_process = options["dry_run"] or options["workers"] or scorer or options["device"] == "gpu"
    are_local = all(map(is_local, [corpus.url, *locations(options["inputs"])]))
    with choosing_runner(options, None if is_one_process else input_sizes, are_local) as given:
        report = corpus.ingest(**given, quality_function=scorer)
    written = [f"The removal list and a report are in {options['output']}."] * bool(options["output"])
    return CommandResult(report, [*summaries.ingest_lines(report, options["restore"]), *written])


@command(WithdrawOptions, ["release"], [RUNNER])
def withdraw(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Take releases out as if they had never come. What later releases lost to them comes back."""
    with choosing_runner(options) as given:
        report = open_corpus().withdraw(**given)
    return CommandResult(
        report, summaries.withdraw_lines(report, options["block"], options["unblock"], options["restore"])
    )


@command(ReorderOptions, ["release"], [RUNNER])
def reorder(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Give releases another priority. The corpus becomes as if they had come with it."""
    with choosing_runner(options) as given:
        report = open_corpus().reorder(**given)
    return CommandResult(report, summaries.reorder_lines(report, options["restore"]))


@command(ExcludeOptions, more=[RUNNER])
def exclude(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Hold rows out for a takedown, an opt-out or a benchmark. It holds for past and future releases."""
    with choosing_runner(options) as given:
        report = open_corpus().exclude(**given)
    return CommandResult(report, summaries.exclude_lines(report))


@command(LiftOptions, ["name"], [RUNNER])
def lift(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """End an exclusion. The rows that nothing else holds out come back."""
    with choosing_runner(options) as given:
        report = open_corpus().lift(**given)
    return CommandResult(report, summaries.lift_lines(report, options["restore"]))


@command(more=[Option("history", bool, False, "List every release and every commit, not only the latest.")])
def status(open_corpus: OpenCorpus, history: bool) -> CommandResult:
    """Show the releases, what is owed, and the history of commits."""
    report = open_corpus().status(full_history=history)
    return CommandResult(report, status_lines(report, history))


@command(
    arguments=["release"],
    more=[
        Option("release", str, MISSING, "The release."),
        Option("undo", bool, False, "Let it be merged again."),
    ],
)
def protect(open_corpus: OpenCorpus, release: str, undo: bool) -> CommandResult:
    """Keep a release's segment out of compaction. Withdrawing it then stays cheap."""
    corpus = open_corpus()
    (corpus.unprotect if undo else corpus.protect)(release)
    return CommandResult(corpus.status(), [f"{release} is {'no longer ' if undo else ''}protected."])


@command(CompactOptions, more=[RUNNER])
def compact(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Merge the segments of every full tier. Ingest and withdraw do this themselves."""
    with choosing_runner(options) as given:
        report = open_corpus().compact(**given)
    return CommandResult(report, summaries.compact_lines(report))


@command()
def check(open_corpus: OpenCorpus) -> CommandResult:
    """Verify every checksum. Manifest, segments, removals and published files must also agree."""
    report = open_corpus().check()
    return CommandResult(report, summaries.check_lines(report), report.ok)


@command(RepairOptions, more=[_SCORER])
def repair(open_corpus: OpenCorpus, quality_function: str | None, **options: Any) -> CommandResult:
    """Finish whatever is unfinished, and rebuild whatever is damaged."""
    scorer = load_scorer(quality_function)
    report = open_corpus().repair(**options, quality_function=scorer)
    return CommandResult(report, summaries.repair_lines(report), report.ok)


@command(GcOptions)
def gc(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Free superseded and abandoned objects. All that is left of withdrawn releases goes too."""
    report = open_corpus().gc(**options)
    return CommandResult(report, summaries.gc_lines(report))


def _number_or_none(name: str, text: str, kind: type[float] | type[int]) -> float | None:
    try:
        return None if text.lower() == "none" else kind(text)
    except ValueError:
        raise UsageError(f"{name} must be a number, or none; got {text!r}.") from None


@app.command()
def warm() -> None:
    """Compile all code ahead of time, for every user."""
    from puffer_core.jit.cache import fill_shared_cache, portable_processor

    folder = fill_shared_cache()
    from puffer_core.warm import run_every_kernel

    run_every_kernel()
    print(printable(f"Compiled for {portable_processor()} processors: {folder}"))
