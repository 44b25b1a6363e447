import pyarrow as pa
import pytest

from puffer_core.documents.categories import UsedCategories
from tests.documents.support import opened, rows_saved, write

SHAPES = {
    "plain": lambda scale: scale,
    "in a list": lambda scale: pa.ListArray.from_arrays(range(len(scale) + 1), scale),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.large_binary(), pa.int64()], ids=str)
@pytest.mark.parametrize(("rows", "left"), [(slice(1, 4), ["9", "5"]), (slice(2, 3), [])])
def test_narrowing_keeps_the_values_and_the_order_of_the_used_categories(shape, kind, rows, left):
    entries = pa.array(["9", "7", "5", "3"]).cast(kind)
    scale = pa.DictionaryArray.from_arrays(pa.array([1, 2, None, 0], pa.int8()), entries, ordered=True)
    whole = pa.table({"level": SHAPES[shape](scale)})
    categories = UsedCategories()

    categories.add(whole[rows])
    with opened(rows_saved(whole, ".arrow"), "a.arrow") as file:
        written = pa.ipc.open_stream(write(file, [categories.narrow(whole[rows])])).read_all()

    assert file.has_scales
    assert {value.decode() for value in categories.unused.to_pylist()} == {*"9753"} - {*left}
    assert (written.schema, written.to_pylist()) == (whole.schema, whole[rows].to_pylist())
    (column,) = written["level"].chunks
    assert (column if shape == "plain" else column.values).dictionary.cast(pa.string()).to_pylist() == left
