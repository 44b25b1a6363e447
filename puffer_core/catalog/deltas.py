"""Stores a manifest as its difference from an earlier one, so that the log grows in step with the corpus."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest, block_of
from puffer_core.rule import Rule

_RADIX = 8
# The lists that grow with a corpus, each with the key that identifies and sorts its items.
_LISTS: dict[str, Callable[[Any], int | str]] = {
    "commits": lambda commit: commit.version,
    "releases": lambda release: release.commit,
    "snapshots": lambda snapshot: snapshot.by.version,
    "merged": lambda segment: segment.id,
    "withdrawals": lambda withdrawal: f"{withdrawal.by.version:012}-{withdrawal.release.commit:012}",
    "exclusions": lambda exclusion: f"{exclusion.by.version:012}-{exclusion.number}",
}


class Delta(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a manifest's file: how it differs from the manifest at `base_of` its version."""

    changed: Manifest  # its lists hold only the items that are new or different
    dropped: dict[str, list[int | str]] = {}


def base_of(version: int) -> int:
    """`version` with its last non-zero octal digit cleared. A reader needs one file for each such digit."""
    unit = 1
    while version % (unit * _RADIX) == 0:
        unit *= _RADIX
    return version - version % (unit * _RADIX)


def difference(manifest: Manifest, base: Manifest | None) -> Delta:
    changed: dict[str, Any] = {}
    dropped = {}
    for name, key in _LISTS.items() if base else ():
        old = {key(item): item for item in getattr(base, name)}
        changed[name] = tuple(item for item in getattr(manifest, name) if old.pop(key(item), None) != item)
        if old:
            dropped[name] = list(old)
    return Delta(replace(manifest, **changed), dropped)


def applied(delta: Delta, base: Manifest | None) -> Manifest:
    lists: dict[str, Any] = {}
    for name, key in _LISTS.items() if base else ():
        items = {key(item): item for item in (*getattr(base, name), *getattr(delta.changed, name))}
        lists[name] = tuple(items[one] for one in sorted(items.keys() - set(delta.dropped.get(name, ()))))
    return replace(delta.changed, **lists)


def from_format_1(body: msgspec.Raw) -> Manifest:
    """Format 1 stored each manifest whole. Later deltas build on the result, so it must never change."""
    fields = msgspec.json.decode(body)
    fields["settings"]["rule"] = msgspec.to_builtins(Rule.from_format_1(fields["settings"]["rule"]))
    for segment in fields["merged"]:
        segment["is_thinned"] = True
    manifest = msgspec.convert(fields, Manifest)
    # It had no exclusions, and a blocked release still counted its documents as kept.
    made_by = {withdrawal.release.commit: withdrawal.by for withdrawal in manifest.withdrawals}
    blocked = sorted((r for r in manifest.releases if r.blocked), key=lambda r: made_by[r.commit].version)
    blocks = tuple(replace(block_of(r, made_by[r.commit], r.commit), is_applied=False) for r in blocked)
    emptied = (replace(release, kept=0, excluded=release.kept) for release in blocked if release.publishes)
    return replace(manifest.with_release(*emptied), exclusions=blocks)
