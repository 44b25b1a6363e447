import fsspec
import pytest

from puffer_core.documents.discover import find_inputs
from puffer_core.errors import InputError
from puffer_core.storage import Sources


@pytest.fixture(params=["local", "memory"])
def find(request, tmp_path):
    root = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"

    def find(files: list[str], *inputs: str) -> tuple[list[str], list[str]]:
        for name in files:
            with fsspec.open(f"{root}/{name}", "wb", expand=False) as file:
                file.write(b"{}")
        listing = find_inputs(Sources(), [f"{root}/{location}" for location in inputs])
        assert all(file.source.url.endswith(file.path) for file in listing.files)
        return [file.path for file in listing.files], listing.skipped

    return find


def test_a_folder_gives_its_files_in_order_and_lists_the_rest(find):
    data = [
        "_day=1/000.parquet",
        "lang=é/part 1.jsonl.gz",
        "lang=文/part 1.jsonl.gz",
        "readme.jsonl",
        "z.PARQUET",
    ]
    others = [
        ".a.parquet.crc",
        ".git/x.json",
        "README.md",
        "_SUCCESS",
        "_temporary/0.parquet",
        "z.parquet.md5",
    ]
    assert find([f"in/{name}" for name in others + data[::-1]], "in/") == (data, others)


def test_equal_names_in_different_folders_do_not_collide(find):
    files = ["x/a/0.parquet", "x/b/0.parquet", "x/b/c/0.parquet"]
    assert find(files, "x/a/0.parquet", "x/b")[0] == ["a/0.parquet", "b/0.parquet", "b/c/0.parquet"]


def test_a_file_named_twice_counts_once(find):
    assert find(["in/a.jsonl"], "in", "in/a.jsonl", "in/*.jsonl")[0] == ["a.jsonl"]


def test_a_glob_may_match_files_or_folders(find):
    files = ["in/d=1/a.jsonl", "in/d=1/b.csv", "in/d=2/a.jsonl", "in/d=2/_SUCCESS"]
    assert find(files, "in/**/*.jsonl")[0] == ["d=1/a.jsonl", "d=2/a.jsonl"]
    assert find(files, "in/d=[2-9]") == (["d=2/a.jsonl"], ["d=2/_SUCCESS"])


def test_a_literal_name_wins_over_a_glob(find):
    files = ["a[1].jsonl", "a1.jsonl", "d[1]/b.jsonl", "d1/c.jsonl"]
    assert find(files, "a[1].jsonl")[0] == ["a[1].jsonl"]
    assert find(files, "d[1]")[0] == find(files, "d[1]/*.jsonl")[0] == ["b.jsonl"]
    assert find(files, "d[0-9]/*.jsonl")[0] == ["d1/c.jsonl"]


def test_a_hidden_file_or_folder_is_read_when_named(find):
    assert find([".cache/_a.jsonl"], ".cache/_a.jsonl")[0] == ["_a.jsonl"]
    assert find([".cache/b.jsonl"], ".cache")[0] == ["b.jsonl"]


def test_a_saved_dataset_brings_its_json_files_but_not_its_cache(find):
    saved = ["in/a/cache-0f.arrow", "in/a/data-0.arrow", "in/a/dataset_info.json", "in/a/state.json"]
    assert find([*saved, "in/b/cache-0f.arrow", "in/c/dataset_info.json"], "in") == (
        ["a/data-0.arrow", "a/dataset_info.json", "a/state.json", "b/cache-0f.arrow"],
        ["a/cache-0f.arrow", "c/dataset_info.json"],
    )


@pytest.mark.parametrize("location", ["absent", "in/*.parquet", "in"])
def test_an_input_that_matches_no_documents_is_an_error(find, location):
    with pytest.raises(InputError, match="matches no files"):
        find(["in/_SUCCESS", "other.jsonl"], "other.jsonl", location)


@pytest.mark.parametrize("name", ["b.csv", "b.txt", "b.jsonl.xz", "b.arrow.gz", "000000_0"])
def test_any_other_file_is_an_error(find, name):
    with pytest.raises(InputError, match=f"'{name}' is not in a format"):
        find(["in/a.jsonl", f"in/{name}"], "in")


def test_a_name_that_is_not_utf8_is_an_error(find):
    with pytest.raises(InputError, match="not valid UTF-8"):
        find(["in/caf\udce9.jsonl"], "in")
