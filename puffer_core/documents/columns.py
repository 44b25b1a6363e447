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

    def named(self) -> dict[str, str]:
        """By role, the columns that a file must have."""
        return {role: name for role, name in msgspec.structs.asdict(self).items() if name is not None}

    def sought(self) -> dict[str, str]:
        return {"id": DEFAULT_ID} | self.named()


def missing_column(file: str, role: str, name: str, present: Iterable[str]) -> InputError:
    listed = [repr(column) for column in islice(present, MOST_COLUMNS_LISTED + 1)]
    listed[MOST_COLUMNS_LISTED:] = ["..."] * (len(listed) > MOST_COLUMNS_LISTED)
    return InputError(
        f"{file!r} has no {role} column {name!r}. Its columns are: {', '.join(listed) or 'none'}. "
        f"Name one with --{role}-column."
    )
