"""Ingest alone: from Python, on a local folder, warm. Each section's docstring is printed above its table."""

from pathlib import Path

from benchmarks.common import Timing, header, ingest_all, releases_in, row, stage_times, timed
from benchmarks.features import floors
from benchmarks.features.places import Folder
from benchmarks.features.session import Session
from benchmarks.inputs import Input, documents_in
from benchmarks.peers.isolation import measure
from puffer_core import Corpus, Rule
from puffer_core.rule import PRESETS
from puffer_core.signatures.tokenizer import load_tokenizer


def inputs(session: Session) -> None:
    """Ingest of each kind of input, in Parquet.

    The floor reads each file and writes it again. The rival is Daft's MinHash and NumPy, in memory.
    """
    header(
        *("input", "documents", "files", "MB", "kept", "seconds", "processor", "floor", "times floor"),
        *("the rival", "times as fast", "seconds by stage"),
    )
    for wanted in (Input(kind, size) for kind in session.options.inputs for size in session.options.sizes):
        took, floor = _ingest(session, wanted), _rewrite(session, wanted)
        rival = measure("daft_minhash:run", folder := session.folder(wanted)).seconds
        times = session.gap(f"ingest, {wanted}, local, Python", took.seconds, "rewriting", floor.seconds)
        row(
            *(str(wanted), documents_in(folder), len(_files(folder)), _megabytes(folder), took.result.kept),
            *(took.seconds, took.processor, floor.seconds, times, rival, rival / took.seconds),
            stage_times(took.result.seconds),
        )


def formats(session: Session) -> None:
    """Ingest of the base input in each format.

    The floor reads, decompresses, compresses and writes the same files. It parses none but Parquet.
    """
    header(
        *("format", "MB", "seconds", "processor", "floor", "times floor"),
        *("as one file", "cores busy then", "seconds by stage"),
    )
    for ending in session.options.formats:
        wanted = session.base._replace(ending=ending)
        took, floor = _ingest(session, wanted), _rewrite(session, wanted)
        one = _ingest(session, wanted._replace(one_file=True))
        times = session.gap(f"ingest, {wanted} as `{ending}`", took.seconds, "rewriting", floor.seconds)
        session.gap(f"ingest, {wanted} as one `{ending}` file", one.seconds, "as many files", took.seconds)
        row(
            *(f"`{ending}`", _megabytes(session.folder(wanted)), took.seconds, took.processor),
            *(floor.seconds, times, one.seconds, one.processor / one.seconds),
            stage_times(took.result.seconds),
        )


def rules(session: Session) -> None:
    """Ingest of the base input under each preset.

    The floor reads each file and writes it again. For token shingles it also reads and tokenises the texts.
    """
    header("preset", "kept", "seconds", "processor", "floor", "times floor", "seconds by stage")
    wanted = session.base
    rewriting = _rewrite(session, wanted).seconds
    for preset in session.options.presets:
        took, floor, beside = _ingest(session, wanted, preset), rewriting, "rewriting"
        if definition := _rule(session, preset).tokenizer_json():
            floor += floors.tokenise(
                Folder(), _files(session.folder(wanted)), load_tokenizer(definition)
            ).seconds
            beside += " and tokenising"
        times = session.gap(f"ingest, {wanted}, `{preset}` preset", took.seconds, beside, floor)
        stages = stage_times(took.result.seconds)
        row(f"`{preset}`", took.result.kept, took.seconds, took.processor, floor, times, stages)


def _rule(session: Session, preset: str) -> Rule:
    if "tokenizer" in PRESETS[preset] and session.options.tokenizer:
        return Rule.from_options(preset, tokenizer=session.options.tokenizer)
    return Rule.preset(preset)


def _ingest(session: Session, wanted: Input, preset: str = "default") -> Timing:
    def run(folder: Path) -> Timing:
        with Folder().fresh() as url:
            return timed(ingest_all, Corpus(url, rule=_rule(session, preset)), releases_in(folder))

    run(session.folder(wanted._replace(size="small")))  # loads the kernels
    took = session.median(lambda: run(session.folder(wanted)))
    source = f"one {wanted.ending} file" if wanted.one_file else wanted.ending
    session.require_same(f"Kept of {wanted} under {preset}", source, took.result.kept)
    return took


def _rewrite(session: Session, wanted: Input) -> Timing:
    return session.median(lambda: floors.rewrite(Folder(), _files(session.folder(wanted))))


def _files(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*/*")))


def _megabytes(folder: Path) -> str:
    return f"{Folder.fs.du(str(folder)) / 1e6:,.1f}"
