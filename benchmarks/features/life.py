"""The life of a corpus: every operation once, in the same order through any interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.additions import write_hundredth, write_urls
from benchmarks.common import Timing, scratch
from benchmarks.features.session import Session
from benchmarks.inputs import RELEASES, Input
from benchmarks.passages.inputs import generated
from benchmarks.results import contents
from puffer_core import Corpus

NAMES = [f"r{number}" for number in range(1, RELEASES + 1)]
WITHDRAWN = NAMES[1]
URLS, ITEMS = 10_000, 1_000
# Each kind of exclusion, its file, and the column that it looks in.
EXCLUSIONS = {
    "ids": ("ids.txt", {}),
    "copies_of": ("copies.parquet", {}),
    "values": ("urls.txt", {"column": "url"}),
    "domains": ("hosts.txt", {"column": "url"}),
    "passages": ("items.parquet", {}),
}
# The fields of each operation's report that no interface or store may change.
COMPARED = {
    "ingest": ["documents", "kept", "removed_internal", "removed_historical", "displaced"],
    "status": ["documents", "kept"],
    "explain": ["found"],
    "snapshot": ["files", "rows"],
    "labels": ["fates"],
    "withdraw": ["restored", "rewitnessed", "files_rewritten"],
    "reorder": ["order", "restored", "displaced", "files_rewritten"],
    "exclude": ["entries", "excluded", "files_rewritten"],
    "lift": ["restored", "files_rewritten"],
    "changes": ["documents"],
    "compact": ["merges", "segments_after"],
    "check": ["ok", "problems"],
}


class Life(NamedTuple):
    session: Session
    wanted: Input
    place: object
    inputs: str
    additions: str  # the folder of what is excluded, and of the release that goes on top
    url: str

    def operations(self, interface) -> Iterator[tuple[str, Timing]]:
        """Each is done when it is asked for, so the caller can look at the corpus in between.

        One that the interface does not offer is left out.
        """
        return ((name, took) for name, took in self._operations(interface) if took)

    def _operations(self, interface) -> Iterator[tuple[str, Timing | None]]:
        source = f"{type(interface).__name__} on {self.place.name}"

        def run(title: str, operation: str, *arguments: str, **options: object) -> tuple[str, Timing | None]:
            self.place.prepare(self.inputs, self.url)
            took = interface.run(operation, *arguments, **options)
            if took and took.result and operation in COMPARED:
                outcome = {field: took.result[field] for field in COMPARED[operation]}
                self.session.require_same(f"{title} of {self.wanted}", source, outcome)
            return title, took

        def compare_contents(when: str) -> None:
            self.session.require_same(f"{self.wanted} {when}", source, contents(self.url, self.place.options))

        ingests = [run(f"ingest {one}", "ingest", f"{self.inputs}/{one}", release=one)[1] for one in NAMES]
        compare_contents("after ingest")
        yield "ingest", Timing(sum(one.seconds for one in ingests), sum(one.processor for one in ingests))
        document, text = self._subject()
        yield run("status", "status")
        yield run("explain an id", "explain", id=document)
        yield run("explain a text", "explain", text=text)
        with scratch() as folder:
            yield run("report", "report", output=str(folder / "report.html"))
        with self.place.fresh() as output:
            yield run("labels", "labels", output=output)
        yield run("snapshot", "snapshot", "before")
        yield run("withdraw", "withdraw", WITHDRAWN)
        yield run("ingest 1% on top", "ingest", f"{self.additions}/top.parquet", release="top", priority=2)
        yield run("reorder", "reorder", NAMES[-1], priority=1)
        for kind, (file, options) in EXCLUSIONS.items():
            listed = {kind: f"{self.additions}/{file}"}
            yield run(f"exclude {kind.removesuffix('_of')}", "exclude", name=kind, **listed, **options)
        yield run("lift", "lift", "passages")
        Corpus(self.url, self.place.options).snapshot("after")
        yield run("changes", "changes", since="before", until="after")
        with self.place.fresh() as output:
            yield run("changes, with documents", "changes", since="before", until="after", output=output)
        yield run("compact", "compact", everything=True)
        yield run("gc", "gc")
        _, checked = run("check", "check")
        yield "check", checked
        if not checked.result["ok"]:
            raise SystemExit(f"{source}, {self.wanted}: check found {checked.result['problems']}.")
        compare_contents("at the end")

    def _subject(self) -> tuple[str, str]:
        """The id of the last document to be removed, or with none the first document; and its text.

        Found without `explain`, whose first use is yet to be timed.
        """
        corpus = Corpus(self.url, self.place.options)
        removed = [(name, row) for name in NAMES for row in corpus.removals(name).to_table()[-1:].to_pylist()]
        name, row = removed[-1] if removed else (NAMES[0], {"file": "part-00000.parquet", "row": 0})
        table = pq.read_table(self.session.folder(self.wanted) / name / row["file"], columns=["id", "text"])
        document, text = (column[row["row"]].as_py() for column in table.columns)
        return document, text


def _write_additions(folder: Path, inputs: Path) -> None:
    """Each list names a document of each of two releases. A host has a thousandth of all documents."""
    files = (inputs / name / "part-00000.parquet" for name in NAMES[-2:])
    tables = [pq.read_table(file, columns=["id", "url", "text"]) for file in files]

    def at(row: int, column: str) -> list[str]:
        return [table[column][row].as_py() for table in tables]

    write_hundredth(folder / "top.parquet", inputs)
    (folder / "ids.txt").write_text("\n".join(at(0, "id")))
    pq.write_table(pa.table({"text": at(1, "text")}), folder / "copies.parquet")
    write_urls(folder / "urls.txt", at(2, "url"), URLS)
    (folder / "hosts.txt").write_text(at(3, "url")[0].split("/")[2])
    items = [text[:300] for text in at(-1, "text")]
    items += generated("latin", ITEMS - len(items), 260)
    pq.write_table(pa.table({"text": items}), folder / "items.parquet")


@contextmanager
def new_life(session: Session, wanted: Input, place) -> Iterator[Life]:
    with place.fresh() as url, scratch() as additions:
        _write_additions(additions, inputs := session.folder(wanted))
        yield Life(session, wanted, place, place.holding(inputs), place.holding(additions), url)
