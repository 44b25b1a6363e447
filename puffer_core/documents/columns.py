"""Which columns of a file matter."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar

import msgspec

from puffer_core.errors import InputError

DEFAULT_ID = "id"
URL_NAMES = ("url", "warc-target-uri")  # the second is what a WARC header calls it
# The names of objects that only gather a row's own fields.
_CONTAINER = re.compile("meta|extra|info|attributes|headers|properties")
MOST_COLUMNS_LISTED = 50
NOT_A_DOCUMENT = "is not text, a list of texts, or messages with role and content or from and value"


class Columns(msgspec.Struct, frozen=True):
    """The names of the columns that hold a document's text, id and quality score.

    Dots in a name reach nested fields. With no `id`, a column called "id" serves where there is one.
    """

    text: str | tuple[str, ...] = "text"  # a single column is always a plain string, as format 1 stores it
    id: str | None = None
    quality: str | None = None
    reads_prompts: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            msgspec.structs.force_setattr(
                self, "text", self.text[0] if len(self.text) == 1 else tuple(self.text)
            )

    @classmethod
    def from_options(cls, options: Any) -> "Columns":
        """From `IngestOptions`, or any others with its three column options."""
        return cls(options.text_column, options.id_column, options.quality_column)

    @property
    def without_quality(self) -> "Columns":
        """For reading a release again, once its scores have done their work."""
        return msgspec.structs.replace(self, quality=None)

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if isinstance(self.text, str) else self.text

    def named(self) -> list[tuple[str, str]]:
        """The role and name of each column that a file must have."""
        return [(role, name) for role, name in self.sought() if role != "id" or self.id is not None]

    def sought(self) -> list[tuple[str, str]]:
        """The text columns in order, then the id, then any quality column."""
        others = {"id": DEFAULT_ID if self.id is None else self.id, "quality": self.quality}
        return [
            *(("text", name) for name in self.texts),
            *((role, name) for role, name in others.items() if name is not None),
        ]


class ColumnsWithPrompts(Columns, frozen=True):
    """Makes a chat's system and developer messages part of its text, for finding a benchmark's items."""

    reads_prompts: ClassVar[bool] = True


def near_names(name: str) -> tuple[str, ...]:
    """The last parts, in lower case, of the names that other sources may give to the column `name`."""
    last = name.rpartition(".")[2].lower()
    return URL_NAMES if last in URL_NAMES else (last,)


def is_near(other: str, name: str) -> bool:
    """Whether two names mean the same, as `URL` and `metadata.url` do. `image.url` is another thing's."""
    return near_names(other) == near_names(name) and _owners(other) == _owners(name)


def _owners(name: str) -> list[str]:
    return [part for part in name.lower().split(".")[:-1] if not _CONTAINER.search(part)]


def missing_column(file: str, role: str, name: str, present: Iterable[str], advice: str = "") -> InputError:
    """The error for a file that lacks a named column. It lists those that are `present`."""
    listed = [repr(column) for column in islice(present, MOST_COLUMNS_LISTED + 1)]
    listed[MOST_COLUMNS_LISTED:] = ["..."] * (len(listed) > MOST_COLUMNS_LISTED)
    return InputError(
        f"{file!r} has no {role} column {name!r}. Its columns are: {', '.join(listed) or 'none'}. "
        + (advice or f"Name one with --{role}-column.")
    )
