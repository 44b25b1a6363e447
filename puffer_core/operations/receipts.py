"""The receipt of an exclusion: what it took, worked out at its commit and stored with it."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Exclusion, Manifest
from puffer_core.catalog.paths import record_path
from puffer_core.errors import ConflictError, InputError
from puffer_core.execution.session import Session
from puffer_core.results import Contamination, ItemFound, Receipt, Restoration, StoredReceipt

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob, Finding

# An erasure past both of these needs confirming.
MANY_ROWS, LARGE_SHARE = 1000, 0.05
MOST_ITEMS_LISTED = 1000


def receipt_of(session: Session, exclusion: Exclusion) -> Receipt:
    by, stored = exclusion.by, StoredReceipt()
    if exclusion.receipt:  # a block of format 1 has none
        stored = session.metadata.get(record_path(exclusion.receipt), StoredReceipt)
    return Receipt(
        **asdict(stored),
        name=exclusion.name,
        kind=exclusion.kind,
        reason=by.reason,
        time=by.time,
        run_id=by.run_id,
        commit=by.version,
        is_applied=exclusion.is_applied,
        lifted=exclusion.lifted,
    )


def with_receipt(
    job: "ChangeJob[Any]", head: Manifest, result: Manifest, effect: Restoration, is_confirmed: bool
) -> Manifest:
    """`result`, with a receipt for the exclusions that its commit makes. Raises if they may not be made."""
    from puffer_core.stages.revisions import findings_of

    # Several only where one withdrawal blocks several releases. They share the receipt.
    made = [one for one in result.live_exclusions if one.by.version == result.version]
    found = {r.name: job.once(findings_of).get(r.id, []) for r in result.releases}
    findings = [finding for some in found.values() for finding in some]
    blocked = [r for r in result.releases if any(r.commit == one.release for one in made)]
    own_inputs = [
        file.source.url for r in blocked for file in job.session.record(r.record).files if file.source
    ]
    # A block is meant to take its own release, so only the other rows count towards confirming.
    taken = effect.excluded - sum(effect.excluded_by_release.get(release.name, 0) for release in blocked)
    published = sum(release.kept - release.owed for release in head.releases if release.has_files)
    receipt = StoredReceipt(
        excluded=effect.excluded,
        excluded_by_release=effect.excluded_by_release,
        files_rewritten=effect.files_rewritten,
        files_without_column=sum(finding.files_without_column for finding in findings),
        inputs_holding_text=sorted({*own_inputs, *(url for finding in findings for url in finding.inputs)}),
        needs_confirming=made[0].erases and taken > max(MANY_ROWS, LARGE_SHARE * published),
    )
    if receipt.files_without_column and not any(finding.files_with_column for finding in findings):
        raise InputError(f"No file of the corpus has a column {made[0].column!r}, so nothing was excluded.")
    if receipt.needs_confirming and not is_confirmed:
        counts = ", ".join(f"{name}: {count:,}" for name, count in effect.excluded_by_release.items())
        raise ConflictError(
            f"Nothing was changed. This would erase {taken:,} of {published:,} published rows ({counts}). "
            "Only their inputs could bring them back. Check what it names, and pass --confirm to go ahead."
        )
    if not blocked:
        receipt = _with_entries(job, made[0], receipt, found)
    record_id = job.transaction.save(receipt)
    for exclusion in made:
        result = result.with_exclusion(replace(exclusion, receipt=record_id))
    return result


def _with_entries(
    job: "ChangeJob[Any]", exclusion: Exclusion, receipt: StoredReceipt, found: dict[str, list["Finding"]]
) -> StoredReceipt:
    """`receipt`, with how many entries matched, and for a benchmark which. `found` is by release name."""
    import numpy as np

    from puffer_core.catalog.tables import read_table

    documents: Counter[int] = Counter()  # caught, for each entry
    releases: dict[int, dict[str, None]] = defaultdict(dict)  # in which they lie, in order
    for name, findings in found.items():
        for finding in findings:
            documents.update(finding.entries)
            for entry in finding.entries:
                releases[entry][name] = None
    if exclusion.kind == "copies":
        return replace(
            receipt, entries=exclusion.documents, entries_unmatched=exclusion.documents - len(documents)
        )
    if not exclusion.items:
        matched = job.gate.list_of(exclusion).matched(np.array(list(documents), np.int64))
        return replace(receipt, entries=len(matched), entries_unmatched=int((~matched).sum()))

    index, table = job.gate.index_of(exclusion), read_table(job.store, exclusion.items)

    def item(number: int) -> ItemFound:
        return ItemFound(
            **table.slice(number, 1).to_pylist()[0], documents=documents[number], releases=[*releases[number]]
        )

    unjudged = sorted([*index.too_short.tolist(), *index.too_common.tolist()])
    audit = Contamination(
        items_found=len(documents),
        items_too_short=len(unjudged),
        found=[
            item(number) for number in sorted(documents, key=lambda n: (-documents[n], n))[:MOST_ITEMS_LISTED]
        ],
        too_short=[item(number) for number in unjudged[:MOST_ITEMS_LISTED]],
    )
    return replace(
        receipt, entries=len(index), entries_unmatched=len(index) - len(documents), contamination=audit
    )
