"""From the files, folders and globs that a user names to the files of a release."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from puffer_core.documents.formats import DATASET_FILES, format_of
from puffer_core.errors import InputError
from puffer_core.storage import SourceFile, Sources

WILDCARD = re.compile(r"[*?\[]")
ANY_NAME = re.compile(r"[*?]")
UNDECODED_BYTE = re.compile("[\ud800-\udfff]")
NOT_DOCUMENTS = re.compile(
    r"""(readme|licen[cs]e)([-_.].*)?\.(md|txt|rst|html) | readme | licen[cs]e
      | .*\.(crc|crc32c?|md5|sha1|sha256|sha512|done|lock) | (md5|sha\d+)sums?(\.txt)? | checksums?(\.txt)?
      | success | .*_\$folder\$ | thumbs\.db | desktop\.ini
      | dataset_infos?\.json | dataset_dict\.json""",
    re.IGNORECASE | re.VERBOSE,
)
DATASET_CACHE = re.compile(r"cache-.*\.arrow")


class InputFile(msgspec.Struct, frozen=True):
    """One file of a release."""

    path: str  # relative to the release; it also names the output file
    source: SourceFile


class Listing(NamedTuple):
    """The files of a release, and the paths that were passed over because they hold no documents."""

    files: list[InputFile]
    skipped: list[str]


class _Match(NamedTuple):
    """What one input stands for, and the folder that it starts from."""

    folder: str
    files: list[SourceFile]
    passed_over: list[SourceFile]


def find_inputs(sources: Sources, inputs: Sequence[str]) -> Listing:
    """Expands `inputs`. Paths are sorted, and relative to the deepest folder that holds every input."""
    if not inputs:
        raise InputError("No input was named. Give a file, a folder or a glob.")
    matches = [_match(sources, location) for location in inputs]
    shared = len(posixpath.commonprefix([_parts(match.folder) for match in matches]))
    files: dict[str, SourceFile] = {}
    skipped: set[str] = set()
    for match in matches:
        skipped.update("/".join(_parts(file.url)[shared:]) for file in match.passed_over)
        for file in match.files:
            path = "/".join(_parts(file.url)[shared:])
            sources.refuse_special_file(file.url)
            _check_path(path, file.url)
            if (other := files.setdefault(path, file)).url != file.url:
                raise InputError(f"{other.url!r} and {file.url!r} would both be published as {path!r}.")
    return Listing([InputFile(path, files[path]) for path in sorted(files)], sorted(skipped - files.keys()))


def _match(sources: Sources, location: str) -> _Match:
    if not location:
        raise InputError("An input is the empty string. Give a file, a folder or a glob.")
    url = sources.normalise(location)
    if file := sources.stat(url):
        return _Match(posixpath.dirname(file.url), [file], [])
    folder, found = url, sources.walk(url)
    if not found and WILDCARD.search(url):
        folder, found = _glob(sources, url)
    depth = len(_parts(folder))
    saved = _saved_datasets({file.url for file in found})
    match = _Match(folder, [], [])
    for file in found:
        is_wanted = _is_wanted(_parts(file.url)[depth:], posixpath.dirname(file.url) in saved)
        (match.files if is_wanted else match.passed_over).append(file)
    if not match.files:
        but = f" but {len(found)} that hold no documents, such as {found[0].url!r}" if found else ""
        raise InputError(f"The input {location!r} matches no files{but}.")
    return match


def _glob(sources: Sources, pattern: str) -> tuple[str, list[SourceFile]]:
    """The folder before the first wildcard, and the files that match or lie in a folder that does."""
    # Brackets are first taken to be part of a name, as in `crawl [old]/*.parquet`.
    readings = (
        [(pattern.replace("[", "[[]"), ANY_NAME)] if "[" in pattern and ANY_NAME.search(pattern) else []
    )
    for reading, wildcard in [*readings, (pattern, WILDCARD)]:
        patterns = [reading] if reading.endswith("**") else [reading, f"{reading}/**"]
        if found := {file.url: file for each in patterns for file in sources.glob(each)}:
            return posixpath.dirname(wildcard.split(pattern)[0]), list(found.values())
    return pattern, []


def _check_path(path: str, url: str) -> None:
    format_of(path)
    if {".", ".."} & set(path.split("/")):
        raise InputError(f"{url!r} has '.' or '..' for a folder, so it cannot name an output.")
    if UNDECODED_BYTE.search(url):
        raise InputError(f"The name {url!r} is not valid UTF-8. Rename it.")


def _parts(url: str) -> list[str]:
    """A URL's folders and name. The protocol counts as a folder, so that two stores cannot collide."""
    return [part for part in url.replace("://", "/").split("/") if part]


def _is_wanted(parts: list[str], in_dataset: bool) -> bool:
    # As in Spark, a leading underscore hides a name unless it is a Hive partition.
    if any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in parts):
        return False
    if in_dataset and parts[-1] in DATASET_FILES:
        return True
    return not NOT_DOCUMENTS.fullmatch(parts[-1]) and not (in_dataset and DATASET_CACHE.fullmatch(parts[-1]))


def _saved_datasets(urls: set[str]) -> set[str]:
    """The folders that `datasets` wrote: those with Arrow files, and those that list them as splits."""
    with_rows = {posixpath.dirname(url) for url in urls if url.endswith(".arrow")}
    splits = {folder for folder in with_rows if f"{folder}/dataset_info.json" in urls}
    parents = {posixpath.dirname(folder) for folder in splits}
    return splits | {folder for folder in parents if f"{folder}/dataset_dict.json" in urls}
