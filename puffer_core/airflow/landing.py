"""Which release of a landing folder is next. The corpus itself records what has been taken."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from puffer_core.airflow.config import CorpusConfig
from puffer_core.catalog.inputs import has_content
from puffer_core.catalog.manifest import Manifest, Release
from puffer_core.documents.discover import find_inputs
from puffer_core.errors import InputError, SupersededError
from puffer_core.execution.session import Session
from puffer_core.storage import SourceFile, digest_of
from puffer_core.summaries import first_of

MARKER = "_SUCCESS"
_MOST_NAMED = 10
_DIGITS = 10  # of a fingerprint


class Arrival(NamedTuple):
    """A landing folder for which the watcher is to start a run."""

    release: str
    fingerprint: str  # changes whenever its files do

    def run_id(self, corpus: str) -> str:
        """Airflow refuses a second run under one id, so the same files are never taken twice."""
        allowed = re.sub(r"[^A-Za-z0-9_.~+-]|\.(?=\.)", "-", self.release)[:120]
        return f"{corpus}:{allowed}:{self.fingerprint}"


def fingerprint_in(run_id: str, corpus: str, release: str) -> str | None:
    """The fingerprint in the id of a run that the watcher started; None for any other run.

    It is kept out of the run's conf, because “Edit config and trigger” would copy it to a manual run.
    """
    seen = run_id.rpartition(":")[2]
    is_ours = re.fullmatch(f"[0-9a-f]{{{_DIGITS}}}", seen) and Arrival(release, seen).run_id(corpus) == run_id
    return seen if is_ours else None


def new_releases(session: Session, config: CorpusConfig) -> Iterator[Arrival]:
    """In order of name, the folders that are ready and that the corpus has never held."""
    head = session.log.find_head()
    known = {release.name for release in head.releases} | _withdrawn(head) if head else set()
    for name in _folders(session, config):
        if name not in known and (files := _files_if_ready(session, config, name)):
            yield _arrival(name, files)


def late_arrivals(session: Session, config: CorpusConfig, settled_seconds: float) -> Iterator[Arrival]:
    """Ingested folders that have gained or changed files, once those have lain still for a while."""
    head = session.log.find_head()
    for name in _folders(session, config):
        release = head.find(name) if head else None
        late = _late_files(session, config, release) if release and not release.blocked else {}
        if late and _has_been_still(list(late.values()), settled_seconds):
            yield _arrival(name, list(late.values()))


def require_as_seen(session: Session, config: CorpusConfig, name: str, run_id: str, fingerprint: str) -> None:
    """Stops a watcher's run unless its release is new and its files are still those that were seen."""
    head = session.log.find_head()
    live = head.find(name) if head else None
    if live and not live.blocked:
        if live.run_id != run_id:
            _refuse_late_files(session, config, live)
            raise SupersededError(f"Release {name!r} is already in the corpus, with the same content.")
    elif head and name in _withdrawn(head):
        raise SupersededError(f"Release {name!r} has been withdrawn. Only a person can ingest it again.")
    elif _arrival(name, _files_if_ready(session, config, name)).fingerprint != fingerprint:
        raise SupersededError(f"The files of {name!r} have changed. The watcher takes it when it is ready.")


def _refuse_late_files(session: Session, config: CorpusConfig, release: Release) -> None:
    ingested = {file.path: file for file in session.record(release.record).files}
    late = [
        path
        for path, file in _late_files(session, config, release).items()
        if path not in ingested or not has_content(session.sources, file, ingested[path])
    ]
    if late:
        raise InputError(
            f"Files arrived or changed after release {release.name!r} was ingested, and are not in the "
            f"corpus: {first_of(late, _MOST_NAMED)}. Move them to a new release, or ingest this one "
            "again with “Replace” on."
        )


def _withdrawn(head: Manifest) -> set[str]:
    return {withdrawal.release.name for withdrawal in head.withdrawals}


def _folders(session: Session, config: CorpusConfig) -> list[str]:
    names = session.sources.folders(config.landing) if config.landing else []
    return sorted(name for name in names if not name.startswith((".", "_")))


def _files_if_ready(session: Session, config: CorpusConfig, name: str) -> list[SourceFile]:
    folder = f"{config.landing}/{name}"
    if config.quiet_seconds is None:
        # The marker first: files listed before it was written may be only some of them.
        return session.sources.walk(folder) if session.sources.stat(f"{folder}/{MARKER}") else []
    files = session.sources.walk(folder)
    return files if _has_been_still(files, config.quiet_seconds) else []


def _has_been_still(files: Sequence[SourceFile], seconds: float) -> bool:
    return all(max(file.modified, _local_change(file)) <= time.time() - seconds for file in files)


def _local_change(file: SourceFile) -> float:
    """A local file's ctime, since `rsync -a` and `mv` give a new file its old time of modification."""
    with suppress(OSError):
        return os.stat(file.url).st_ctime
    return 0


def _late_files(session: Session, config: CorpusConfig, release: Release) -> dict[str, SourceFile]:
    """Files that are new or changed since the ingest, by relative path. Deleted ones may have expired."""
    folder, record = f"{config.landing}/{release.name}", session.record(release.record)
    ingested = {(file.source.url, file.source.stamp) for file in record.files if file.source}
    skipped = set(record.skipped)
    found = {file.url.removeprefix(f"{folder}/"): file for file in session.sources.walk(folder)}
    late = {
        p: file for p, file in found.items() if (file.url, file.stamp) not in ingested and p not in skipped
    }
    if late:
        with suppress(InputError):
            skipped.update(find_inputs(session.sources, [folder]).skipped)
    return {path: file for path, file in late.items() if path not in skipped}


def _arrival(name: str, files: Sequence[SourceFile]) -> Arrival:
    # The marker's time counts, so that writing it again asks for another try.
    facts = (ascii((file.url, file.size, file.stamp, file.modified)).encode() for file in files)
    # A name that is not UTF-8 gains a backslash, for which its run fails.
    return Arrival(name.encode(errors="backslashreplace").decode(), digest_of(facts)[:_DIGITS])
