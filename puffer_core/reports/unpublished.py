"""Finds the excluded rows of a release that does not publish, by reading its inputs.

The corpus stores none of its rows, so an exclusion that goes by a row's content has marked none of them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from puffer_core.arrays import Mask
from puffer_core.catalog.inputs import locate, require_unchanged
from puffer_core.catalog.manifest import Manifest
from puffer_core.documents.files import open_documents
from puffer_core.documents.grouping import STEP_BYTES
from puffer_core.errors import InputError
from puffer_core.exclusions.gate import Gate
from puffer_core.reports.ledger import Ledger
from puffer_core.storage import SourceFile
from puffer_core.threads import checkpoint


class InputScanner:
    """Applies the exclusions of `ledger` to inputs. For a snapshot, also the erasures from then to `head`."""

    def __init__(self, ledger: Ledger, head: Manifest, moved_to: Sequence[str]) -> None:
        self._ledger, self._moved_to = ledger, moved_to
        # Ids and copies were found through the index, and have left their marks.
        self._by_content = [one for one in ledger.head.live_exclusions if one.reads_rows]
        self._erased_since = [one for one in head.erasures if one.by.version > ledger.head.version]
        metadata, signer = ledger.session.metadata, lambda: ledger.signer
        self._gate_then = Gate(metadata, ledger.head, self._by_content, signer)
        self._gate_since = Gate(metadata, head, self._erased_since, signer)

    def source_of(self, commit: int, number: int) -> SourceFile | None:
        """The input to scan, or None if the stored marks already name every excluded row."""
        release, file = self._ledger.releases[commit], self._ledger.record(commit).files[number]
        exclusions = [*self._by_content, *self._erased_since]
        if release.publishes or release.blocked or not (exclusions and file.source and file.rows):
            return None
        if source := locate(self._ledger.session.sources, release.name, file, self._moved_to):
            return source
        raise InputError(
            f"Release {release.name!r} is not published, so only its inputs can tell which rows exclusion "
            f"{exclusions[0].name!r} catches, and {file.source.url!r} is gone or has changed. "
            "Say where it moved with --inputs-at."
        )

    def caught(self, commit: int, number: int) -> Mask:
        """Which rows of one file the exclusions catch."""
        record, sources = self._ledger.record(commit), self._ledger.session.sources
        file, columns = record.files[number], record.reading.columns.without_quality
        caught = np.zeros(file.rows, bool)
        if (source := self.source_of(commit, number)) is None:
            return caught
        open_input, rows, first = partial(sources.open, source.url), [], 0
        if self._by_content:
            with open_documents(open_input, file.path) as opened:
                rows.append(self._gate_then.scan(opened, columns, set())[0].rows)
        if self._erased_since:
            with open_documents(open_input, file.path) as opened:
                for records in opened.records(STEP_BYTES):
                    checkpoint()
                    rows.append(first + self._gate_since.judge_in_full(opened, records, columns).rows)
                    first += len(records)
        require_unchanged(sources, file, source)
        caught[np.concatenate(rows)] = True
        return caught
