"""Where everything lies in a corpus, and how to tell PUFFER's files from anyone else's."""

import re
import secrets

from puffer_core.storage import digest_of

ATTEMPT_FOLDERS = ("work", "index", "releases", "snapshots")  # each holds a folder for each attempt
FOLDERS = ("data", "manifests", "runs", *ATTEMPT_FOLDERS)
MARKER = "_SUCCESS"
# Holds a version that exists, if not always the newest. It spares a listing, and shows if that one is lost.
HINT = "manifests/latest.json"

_X, _DIGEST = "[0-9a-f]{8}", "[0-9a-f]{32}"
_DRAFT = rf"\.{_X}\.tmp"  # a local store writes under this suffix, and then renames
_ATTEMPT_FILES = {
    "work": rf"lease|(run|pairs|spill|bits|copies|staged)-{_X}|{_X}\.marker|(plan|report|[a-z_]+-\d+)\.json"
    r"|job-\d+/(plan|[a-z_]+-\d+(/\d+)?)\.json",
    "index": rf"(\d+/)?(segment\.json|(keys|signatures)-{_X})",
    "releases": rf"{_X}\.json|(ids|removals|marks|items)-{_X}\.parquet|quarantine-{_X}/.+"
    rf"|(reserve|owed|removed|matcher|erased)-{_X}",
    "snapshots": rf"{_X}/.+",
}
_OWNED = {
    folder: re.compile(rf"{folder}/(\d+-[0-9a-f]{{12}})/(?:{names})(?:{_DRAFT})?", re.DOTALL)
    for folder, names in _ATTEMPT_FILES.items()
}
_BEFORE_FIRST_COMMIT = rf"manifests/(create-if-absent|tokenizer-{_DIGEST}\.json)"
_LOOSE_DRAFT = re.compile(
    rf"({_BEFORE_FIRST_COMMIT}|manifests/(\d{{12}}|latest)\.json|runs/{_DIGEST}\.json"
    rf"|work/\d+-[0-9a-f]{{12}}/lease){_DRAFT}"
)


def manifest_path(version: int) -> str:
    return f"manifests/{version:012}.json"


def tokenizer_path(content: bytes) -> str:
    return f"manifests/tokenizer-{digest_of([content])}.json"


def run_path(run_id: str) -> str:
    return f"runs/{digest_of([run_id.encode()])}.json"


def segment_path(segment_id: str) -> str:
    return f"index/{segment_id}/segment.json"


def record_path(record_id: str) -> str:
    return f"releases/{record_id}.json"


def lease_path(attempt: str) -> str:
    return f"work/{attempt}/lease"


def data_folder(release: str) -> str:
    return f"data/{release}"


def data_path(release: str, path: str) -> str:
    return f"{data_folder(release)}/{path}"


def new_attempt(version: int) -> str:
    return f"{version}-{secrets.token_hex(6)}"


def began_at(attempt: str) -> int:
    """The version that was the newest when the attempt began."""
    return int(attempt.partition("-")[0])


def attempt_of(path: str) -> str | None:
    """The attempt that wrote a file, if PUFFER gives files such a name."""
    pattern = _OWNED.get(path.partition("/")[0])
    return match[1] if pattern and (match := pattern.fullmatch(path)) else None


def is_loose_draft(path: str) -> bool:
    """A half-written file that no lease covers, so that only its age tells whether it is abandoned."""
    return bool(_LOOSE_DRAFT.fullmatch(path))


def precedes_first_commit(path: str) -> bool:
    """Whether a writer that is still creating a corpus may have left this file."""
    return bool(re.fullmatch(_BEFORE_FIRST_COMMIT, path)) or is_loose_draft(path)
