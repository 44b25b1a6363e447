"""Every document's fate in the middle of a change: the stored lists, overruled by the verdicts so far."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Indices, Mask, records, runs_of
from puffer_core.catalog.manifest import OWN_RELEASE
from puffer_core.catalog.marks import Marks, joined
from puffer_core.catalog.removals import Witnesses
from puffer_core.index.document_sets import DocumentSet, all_of
from puffer_core.index.layout import Span
from puffer_core.stages.change import ChangeJob, Round
from puffer_core.stages.spill import Spill, read_spilled
from puffer_core.storage import Blob
from puffer_core.threads import checkpoint

VERDICT = np.dtype([("witness", "<i8"), ("similarity", "<f8")])
NO_WITNESS = -1
_TEXT = np.dtype("<u8")  # the number of a stand-in's document


class Standing:
    """A `Round`, unpacked: it tells each document's witness, takes new verdicts, and makes the next round.

    Documents go by their number, which counts on through all releases.
    """

    def __init__(self, job: ChangeJob[Any], round: Round) -> None:
        self.job, self.round, self.numbering = job, round, job.reader.numbering
        self.open, self.fresh = self._set_of(round.open), self._set_of(round.fresh)
        has_removals = [r.commit for r in job.target.releases if r.removed]
        commits = () if job.rule.chains else {*has_removals, *round.removed}
        self.removed = self.new_set(
            {commit: partial(_removed_from, job, round, commit) for commit in commits}
        )
        self._verdicts, self._spill = round.verdicts, Spill(job, VERDICT)
        self._changed: dict[int, set[int]] = {}
        self._catches = Spill(job, _TEXT)
        self._caught_in = {commit: set(chunks) for commit, chunks in round.caught_in.items()}

    @classmethod
    def before(cls, job: ChangeJob[Any]) -> "Standing":
        """The state at the start of the round that is running."""
        return cls(job, job.before_round(job.round))

    def new_set(self, sources: Mapping[int, Callable[[], Array]] | None = None) -> DocumentSet:
        return DocumentSet(self.job.store, self.numbering, sources)

    def witnesses(self, commit: int, number: int) -> Witnesses:
        """The removals of one chunk: its stored list, overruled by the verdicts up to the last `flush`."""
        stored, base = self.job.stored_witnesses(commit, number), self.numbering.base_of(commit)
        batches = list(read_spilled(self.job, self._verdicts, VERDICT, self._span_of(commit, number)))
        if not batches:
            return stored
        documents = np.concatenate(
            [stored.documents, *(batch.keys.view(np.int64) - base for batch in batches)]
        )
        holders = np.concatenate([self.numbers_of(commit, stored), *(b.values["witness"] for b in batches)])
        similarity = np.concatenate([stored.similarity, *(batch.values["similarity"] for batch in batches)])
        order = documents.argsort(kind="stable")
        latest = order[np.append(np.diff(documents[order]) > 0, True)]
        latest = latest[holders[latest] != NO_WITNESS]
        releases = self.numbering.release_of(holders[latest])
        commits = self.numbering.commits[releases]
        positions = holders[latest] - self.numbering.bases[releases]
        commits[commits == commit] = OWN_RELEASE
        return Witnesses(documents[latest], commits, positions, similarity[latest])

    def caught(self, commit: int, number: int) -> Marks:
        """The documents of one chunk that match a text of an exclusion, by position."""
        base, span, found = self.numbering.base_of(commit), self._span_of(commit, number), []
        for _, documents, texts in read_spilled(self.job, self.round.caught, _TEXT, span):
            releases = self.numbering.release_of(texts := texts.view(np.int64))
            rows, entries = documents.view(np.int64) - base, texts - self.numbering.bases[releases]
            found.append(Marks(rows, -self.numbering.commits[releases], entries, np.ones_like(rows)))
        return joined(found)

    def catch(self, numbers: Indices, texts: Indices) -> None:
        """Note that each document matches a text of an exclusion."""
        self._catches.add(numbers, texts.view(_TEXT))
        for commit, chunk, _ in self.chunks_of(numbers):
            self._caught_in.setdefault(commit, set()).add(chunk)

    def numbers_of(self, commit: int, witnesses: Witnesses) -> Indices:
        """The number of each witness of a release's documents, or `NO_WITNESS` if its release has gone."""
        commits = np.where(witnesses.commits == OWN_RELEASE, commit, witnesses.commits)
        known = self.numbering.commits
        releases = known.searchsorted(commits).clip(max=len(known) - 1)
        return np.where(
            known[releases] == commits, self.numbering.bases[releases] + witnesses.positions, NO_WITNESS
        )

    def chunks_of(self, numbers: Indices) -> Iterable[tuple[int, int, slice]]:
        """The commit and chunk of each run of sorted `numbers`."""
        for index, run in runs_of(self.numbering.release_of(numbers)):
            commit = int(self.numbering.commits[index])
            starts = np.array(self.job.record(commit).chunk_starts) + self.numbering.bases[index]
            for chunk, inner in runs_of(starts.searchsorted(numbers[run], "right") - 1):
                yield commit, chunk, slice(run.start + inner.start, run.start + inner.stop)

    def give_verdicts(self, numbers: Indices, witnesses: Indices | int, similarity: Array | float) -> None:
        """Record new witnesses for sorted `numbers`. The caller keeps `removed` up to date."""
        self._spill.add(
            numbers, records(VERDICT, witness=np.broadcast_to(witnesses, len(numbers)), similarity=similarity)
        )
        for commit, chunk, _ in self.chunks_of(numbers):
            self._changed.setdefault(commit, set()).add(chunk)

    def flush(self) -> None:
        self._verdicts = [*self.round.verdicts, *self._spill.flush()]

    def reopen(self, numbers: Indices) -> None:
        """Removed documents lose their witness, and must look for another."""
        self.give_verdicts(numbers, NO_WITNESS, 0)
        self.open.put(numbers, True)
        if not self.job.rule.chains:
            self.removed.put(numbers, False)

    def reopen_orphans(self, void: Collection[int], fallen: Collection[int], releases: Mask) -> None:
        """Reopen the documents of `releases` that have lost their witness.

        It either lies in a `void` release, which has gone or moved, or is now removed in a `fallen` one.
        """
        self.flush()
        commits = self.numbering.commits[releases].tolist()
        for commit, record in zip(commits, self.job.store.each(self.job.record, commits), strict=True):
            suspects = {*void, *fallen, *[OWN_RELEASE] * (commit in fallen)}
            for number, chunk in enumerate(record.chunks):
                if not suspects.isdisjoint(chunk.witnesses) or number in self.round.changed.get(commit, ()):
                    checkpoint()
                    found = self.witnesses(commit, number)
                    is_orphan = np.isin(found.commits, list(void))
                    is_orphan[~is_orphan] = self.removed.holds(self.numbers_of(commit, found)[~is_orphan])
                    self.reopen(found.documents[is_orphan] + self.numbering.base_of(commit))

    def reopen_release(self, commit: int) -> None:
        """Open every document of a release, kept or removed."""
        self.flush()
        base, starts = self.numbering.base_of(commit), self.job.record(commit).chunk_starts
        for number, first in enumerate(starts[:-1]):
            found = self.witnesses(commit, number)
            # With chains, nothing outside a release can change a witness inside it.
            is_final = (found.commits == OWN_RELEASE) & self.job.rule.chains
            self.reopen(found.documents[~is_final] + base)
            self.open.put(
                np.delete(np.arange(first, starts[number + 1]), found.documents - first) + base, True
            )

    def next_round(
        self, fresh: Mapping[int, Array], effort: int = 1, stuck: tuple[int, int] = (0, 0)
    ) -> Round:
        """Store this state for the next round. `fresh` holds bits by commit.

        Without chains an open document is fresh too, since it may be kept and so become a witness.
        """
        job, before = self.job, self.round
        self.flush()

        def kept(sets: Mapping[int, Array]) -> dict[int, Blob | None]:
            path = partial(job.transaction.new_path, "work", "bits-*")
            return {
                commit: job.scratch.put_bytes(path(), bits) for commit, bits in sets.items() if bits.any()
            }

        def store_removed(commit: int) -> Blob | None:
            bits = self.removed.of_release(commit)
            return (
                job.store.put(job.transaction.new_path("releases", "removed-*"), bits) if bits.any() else None
            )

        opened = {c: self.open.of_release(c) for c in self.numbering.commits[self.open.releases].tolist()}
        both = {} if job.rule.chains else {c: bits | fresh.get(c, 0) for c, bits in opened.items()}
        touched = [] if job.rule.chains else list(self._changed)
        return Round(
            open=kept(opened),
            fresh=kept({**fresh, **both}),
            removed=before.removed | dict(zip(touched, job.store.each(store_removed, touched), strict=True)),
            verdicts=self._verdicts,
            changed=before.changed
            | {c: new | before.changed.get(c, set()) for c, new in self._changed.items()},
            caught=[*before.caught, *self._catches.flush()],
            caught_in=self._caught_in,
            effort=effort,
            stuck=stuck,
        )

    def _span_of(self, commit: int, chunk: int) -> Span:
        """The numbers of a chunk's documents."""
        base, starts = self.numbering.base_of(commit), self.job.record(commit).chunk_starts
        return Span(0, base + starts[chunk], base + starts[chunk + 1] - 1)

    def _set_of(self, blobs: Mapping[int, Blob | None]) -> DocumentSet:
        return self.new_set(
            {commit: partial(_bits, self.job, commit, blob) for commit, blob in blobs.items()}
        )


def _bits(job: ChangeJob[Any], commit: int, blob: Blob | None) -> Array:
    return job.scratch.read_bytes(blob) if blob else all_of(job.releases[commit].documents)


def _removed_from(job: ChangeJob[Any], round: Round, commit: int) -> Array:
    blob = round.removed.get(commit, job.record(commit).removed)
    return np.frombuffer(job.store.read_blob(blob) if blob else b"", np.uint8)
