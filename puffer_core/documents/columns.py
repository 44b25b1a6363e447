"""Which columns of a file matter."""

from collections.abc import Iterable
from itertools import islice

import msgspec

from puffer_core.errors import InputError

DEFAULT_ID = "id"
MOST_COLUMNS_LISTED = 50


class Columns(msgspec.Struct, frozen=True):
    """Dots in a name reach nested fields. With no `id`, a column called "id" serves where there is one."""

    text: str = "text"
    id: str | None = None
    quality: str | None = None

    def by_role(self) -> dict[str, str]:
        """The column to look for in each role that has one."""
        names = {"text": self.text, "id": DEFAULT_ID if self.id is None else self.id, "quality": self.quality}
        return {role: name for role, name in names.items() if name is not None}

    def needs(self, role: str) -> bool:
        return getattr(self, role) is not None


def missing_column(file: str, role: str, name: str, present: Iterable[str]) -> InputError:
    listed = [repr(column) for column in islice(present, MOST_COLUMNS_LISTED + 1)]
    listed[MOST_COLUMNS_LISTED:] = ["..."] * (len(listed) > MOST_COLUMNS_LISTED)
    return InputError(
        f"{file!r} has no {role} column {name!r}. Its columns are: {', '.join(listed) or 'none'}. "
        f"Name one with --{role}-column."
    )
