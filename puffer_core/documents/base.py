"""What every format offers: records to read, documents inside them, and a writer of the same format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.documents.arrays import Integers, Mask, to_arrow, validity
from puffer_core.documents.columns import Columns
from puffer_core.documents.grouping import STEP_BYTES
from puffer_core.documents.rows import pick
from puffer_core.errors import InputError
from puffer_core.threads import Crew, Workers

# Some decoders report a failed allocation as they do bad bytes, and only these words tell the two apart.
OUT_OF_MEMORY = re.compile(
    r"bad_alloc|alloc(ation error| of size)|(out of|not enough|insufficient) memory", re.IGNORECASE
)


class Documents(NamedTuple):
    """What deduplication needs of a batch of records, with one element for each row."""

    texts: pa.Array  # string or large string
    ids: pa.Array | None  # int64 where every id of these records fits, else string
    scores: NDArray[np.float64] | None  # NaN for null
    problems: dict[int, str]  # why each quarantined row, counted within these records, has no text


class ColumnValues(NamedTuple):
    """What some records hold in one column. A row may have several values, or none."""

    rows: Integers  # counted within these records
    values: pa.Array  # large strings, one for each of `rows`; some may be null


class Sink(Protocol):
    """Where a writer puts a file's bytes."""

    def write(self, data: Any, /) -> object: ...


class RecordWriter(Protocol):
    """Takes batches of records in order, and writes them as one file."""

    def write(self, records: pa.Table) -> None: ...


class _RemoteFile:
    """Wraps a file to remember a failed read, which a decoder would report as damaged content."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file
        self.fault: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read_buffer(self, size: int) -> pa.Buffer:
        try:
            return self._file.read_buffer(size)
        except Exception as error:
            self.fault = error
            raise

    read = read_buffer


class DocumentFile(ABC):
    """One open file of any format: reads its records, extracts their documents, and writes files like it.

    Records are tables with a row for each document, and all that it takes to write that row back. `extract`
    and `values_of` may be called from many threads. They and `writer` work on a closed file too.
    """

    format_name: str
    has_scales = False  # whether a column lists values that no row need use: see `categories`
    decoder_errors: tuple[type[Exception], ...] = (pa.ArrowException, OSError, EOFError, UnicodeDecodeError)

    def __init__(self, file: pa.NativeFile, name: str) -> None:
        self._read_from(file)
        self.name = name
        self._known_good: Columns | None = None

    def _read_from(self, file: pa.NativeFile) -> None:
        self._remote = _RemoteFile(file)
        self._file = pa.PythonFile(self._remote, mode="r") if isinstance(file, pa.PythonFile) else file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def require(self, columns: Columns) -> None:
        """Raise if a named column is missing or cannot serve its role."""
        if columns != self._known_good:
            self._require(columns)
            self._known_good = columns

    @abstractmethod
    def _require(self, columns: Columns) -> None: ...

    def records(
        self, batch_bytes: int, only: Columns | None = None, workers: Workers = 1
    ) -> Iterator[pa.Table]:
        """Every row, about `batch_bytes` at a time. With `only`, the records serve `extract` alone."""
        if only is not None:
            self.require(only)
        if Crew.of(workers).size > 1:
            return self._records_on_threads(batch_bytes, only, workers)
        return self._records(batch_bytes, only)

    def _records_on_threads(
        self, batch_bytes: int, only: Columns | None, workers: Workers
    ) -> Iterator[pa.Table]:
        """Most formats can only be decoded from their start, by one thread."""
        return self._records(batch_bytes, only)

    @abstractmethod
    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        """`only` names the columns that must be read: those of `extract`, or the one of `values_of`."""

    def records_at(self, rows: Sequence[int], only: Columns) -> Iterator[pa.Table]:
        """The one record at each of the sorted `rows`, reading no more than the format makes it."""
        return pick(self.records(STEP_BYTES, only), rows)

    @abstractmethod
    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        """The documents in `records`, which start at row `first_row` of the file.

        A bad row is an error, or with `quarantine` has a null text and an entry in `problems`.
        """

    def records_for_column(self, name: str, batch_bytes: int) -> Iterator[pa.Table] | None:
        """Every row, with no more than `values_of` needs. None if the schema shows that no row has it."""
        return self._records(batch_bytes, name)

    def values_of(self, records: pa.Table, name: str) -> ColumnValues | None:
        """What an opt-out judges these rows by, or None if none of them has such a column.

        That is a row's value in the column `name`. A row with no single value there has the values of
        every column with a near name instead, and each item of a list counts.
        """
        own = self._single_values(records, name)
        found = [] if own is None else [ColumnValues(np.arange(len(own), dtype=np.int64), own)]
        if own is None or own.null_count:
            wanted = np.ones(len(records), np.bool_) if own is None else ~validity(own)
            found += [
                ColumnValues(rows[wanted[rows]], values.filter(to_arrow(wanted[rows])))
                for rows, values in self._near_values(records, name, wanted)
            ]
        if len(found) <= 1:
            return found[0] if found else None
        rows_of_each, values_of_each = zip(*found, strict=True)
        return ColumnValues(np.concatenate(rows_of_each), pa.concat_arrays(values_of_each))

    @abstractmethod
    def _single_values(self, records: pa.Table, name: str) -> pa.Array | None:
        """The column `name` as valid large strings, or None if none of the records has it.

        Dots reach nested fields. A whole number is its digits. A row that lacks the value, holds a list or
        an object there, or is malformed has null.
        """

    @abstractmethod
    def _near_values(self, records: pa.Table, name: str, wanted: Mask) -> Iterator[ColumnValues]:
        """The values and list items of all columns near `name`, for at least the `wanted` rows."""

    def contents(self, records: pa.Table) -> pa.Table:
        """The rows' own values, without what the reader added, such as line numbers."""
        return records

    def forget_listed_categories(self) -> None:  # noqa: B027
        """Later writers leave out any copy of a column's categories that the schema holds."""

    @abstractmethod
    def writer(self, sink: Sink, workers: Workers) -> AbstractContextManager[RecordWriter]:
        """Writes records in this file's format, schema and codec, and leaves `sink` open."""

    @contextmanager
    def _decoding(self, where: Callable[[], str] = str) -> Iterator[None]:
        """Blames the file for what a decoder raises, unless the storage or a lack of memory caused it."""
        try:
            yield
        except self.decoder_errors as error:
            if self._remote.fault:
                raise self._remote.fault from None
            if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
                raise MemoryError(f"reading {self.name!r}{where()}: {error}") from error
            if getattr(error, "errno", None):  # from the local disk
                raise
            raise self._damaged(str(error), where()) from error

    def _damaged(self, detail: str, where: str = "") -> InputError:
        return InputError(
            f"{self.name!r} is cut short, damaged or not {self.format_name}{where}: "
            f"{detail.strip()[:300]!r}. Fetch or write it again."
        )

    def _problems(
        self, reasons: dict[int, str], place: Callable[[int], str], quarantine: bool
    ) -> dict[int, str]:
        """Puts each bad row's place in the file before its reason. Without `quarantine`, raises the first."""
        if reasons and not quarantine:
            row = min(reasons)
            raise InputError(
                f"{self.name!r}, {place(row)} {reasons[row]}. "
                "Mend it, or set such rows aside with --bad-rows quarantine."
            )
        return {row: f"{place(row)} {reasons[row]}" for row in sorted(reasons)}
