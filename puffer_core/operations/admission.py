"""Whether a release may be added under its name."""

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from puffer_core.catalog.manifest import Manifest, Release
from puffer_core.catalog.records import Reading, ReleaseRecord
from puffer_core.errors import ConflictError, SupersededError
from puffer_core.execution.session import Session
from puffer_core.options import AddOptions, names


class Request(NamedTuple):
    """A request to add a release."""

    options: AddOptions
    reading: Reading
    started: int  # the version that its run first saw


class OrderSettings(NamedTuple):
    """Where a release stands in the order, and which others it is screened against: None for all."""

    priority: int = 0
    against: tuple[str, ...] | None = None


def order_settings(options: AddOptions, live: Release | None) -> OrderSettings:
    """What `options` leave unset stays as it is for `live`, the release that now has the name."""
    priority, against = OrderSettings(live.priority, live.against) if live else OrderSettings()
    if globs := names(options.against):
        against = None if "*" in globs else tuple(sorted({*globs} - {"none"}))
    return OrderSettings(priority if options.priority is None else options.priority, against)


def admit(
    session: Session,
    head: Manifest,
    request: Request,
    has_same_content: Callable[[ReleaseRecord], bool | None],
) -> Release | None:
    """The release that is the same as the one requested, if there is one. Raises if it may not be added.

    `has_same_content` gives None while it cannot tell. The ingest then goes ahead, and asks again.
    """
    options, reading, started = request
    name, run_id = options.release, options.run_id
    live = head.find(name)
    if live and run_id and live.run_id == run_id and not live.blocked:
        return live
    for withdrawal in head.withdrawals if run_id else ():
        is_later = withdrawal.release.name == name and withdrawal.by.version > started
        if is_later or (withdrawal.release.name, withdrawal.release.run_id) == (name, run_id):
            raise SupersededError(
                f"Release {name!r} was withdrawn or replaced in version {withdrawal.by.version}, after this "
                "run first started, so the run changes nothing. Start a new run to ingest it again."
            )
    if live is None:
        _refuse_lookalike(head, name)
        return None
    if live.blocked:
        raise ConflictError(
            f"Release {name!r} is blocked. Choose another name, or withdraw it with --unblock."
        )
    record = session.record(live.record)
    is_alike = record.reading == reading and order_settings(options, live) == OrderSettings(
        live.priority, live.against
    )
    if (is_same := is_alike and has_same_content(record)) is not False:
        return live if is_same else None
    if not live.publishes and record.files[0].source:
        raise ConflictError(
            f"Release {name!r} was ingested with --no-publish, and replacing it would publish what it kept "
            "out. Ingest the new version under another name."
        )
    if not options.replace:
        what = "content" if is_alike else f"settings ({_describe(live, record.reading)})"
        raise ConflictError(
            f"Release {name!r} exists with other {what}. Choose another name, or pass --replace."
        )
    if live.commit > started:
        raise SupersededError(f"Release {name!r} was ingested after this run started, so it is not replaced.")
    return None


def _describe(release: Release, reading: Reading) -> str:
    settings = {f"{role} column": name for role, name in msgspec.structs.asdict(reading.columns).items()}
    settings |= {"bad rows": reading.bad_rows, "publish": reading.publish}
    settings |= {"quality function": reading.quality_function}
    settings |= {"priority": release.priority or None, "against": release.against}
    return ", ".join(f"{name} {value!r}" for name, value in settings.items() if value is not None)


def _refuse_lookalike(head: Manifest, name: str) -> None:
    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    wanted = folded(name)
    for other in head.releases:
        if folded(other.name) == wanted:
            raise ConflictError(
                f"Releases {name!r} and {other.name!r} would share a folder on some file systems. "
                "Choose another name."
            )
