"""Every operation through each interface. Each section's docstring is printed above its table."""

from functools import cache, partial
from typing import NamedTuple

from benchmarks.cold import new_installation
from benchmarks.common import Timing, header, ingest_all, median_run, row, shown, timed
from benchmarks.features import floors
from benchmarks.features.interfaces import Command, Python
from benchmarks.features.life import NAMES, WITHDRAWN, Life, new_life
from benchmarks.features.places import Folder, UncachedFolder
from benchmarks.features.session import Session, without_compiling
from benchmarks.inputs import RELEASES, Input
from puffer_core import Corpus

LOCAL = Folder()
FLOOR_SECONDS = 0.5  # a floor that takes longer is timed once
LIGHT_OPERATIONS = ("status", "snapshot", "changes", "gc")  # they need neither Arrow nor a kernel


class Measured(NamedTuple):
    took: Timing
    beside: str
    floor: float


def python(session: Session) -> None:
    """Every operation from Python, on a local folder, warm.

    Warm: this process has done the operation before, and the files are in the page cache. The corpus is
    opened anew for each. The second release is withdrawn and the last is moved to the front. Two
    documents are excluded by id, two by text, two among 10,000 URLs and two among 1,000 benchmark items,
    and one host of 1,000. The benchmark is lifted, and `compact` merges all that is left.
    """
    others = [session.base._replace(kind=kind) for kind in session.options.inputs]
    _python_table(session, LOCAL, dict.fromkeys([*session.base_at_each_size, *others]))


def interfaces(session: Session) -> None:
    """Every operation through every interface, with how many times its floor it took.

    On S3, inputs and corpus are in MinIO, which shares the cores. A command's floor is the time from Python
    and that of a process which only imports the libraries. Airflow's is the time from Python and that of as
    many tasks that do nothing; a run is timed from the request to its end. `compact`, `gc` and `check` are
    tasks of `puffer_maintain`. For `status`, `explain` and `report`, the first request for the page is timed.
    `snapshot` and `changes` are tasks for a DAG of your own, and are timed alone in one.
    """
    places = [LOCAL if store == "local" else session.bucket for store in session.options.stores]
    columns = {
        f"{place.name}, {title}": measure(session, session.base, place)
        for title, measure in map(INTERFACES.get, session.options.interfaces)
        for place in places
    }

    def cell(name: str, column: str) -> str:
        if name not in columns[column]:
            return "none"
        took, beside, floor = columns[column][name]
        times = session.gap(f"{name}, {session.base}, {column}", took.seconds, beside, floor)
        return f"{shown(took.seconds)} ({times:.1f})"

    header(str(session.base), *columns, "the floor from Python")
    for name, in_python in _in_python(session, session.base, places[0]).items():
        row(name, *(cell(name, column) for column in columns), in_python.beside)


def cold(session: Session) -> None:
    """Cold starts.

    First use: commands on the small input, starting from an empty kernel cache, so each compiles what
    those before it did not. Cold disk: from Python, with the page cache emptied of inputs and corpus
    before each operation and each floor.
    """
    wanted = session.base._replace(size="small")
    later = {name: one.took for name, one in _by_command(session, wanted, LOCAL).items()}
    header("first use", "seconds", "processor", "with the kernels cached", "times that")
    with new_life(session, wanted, LOCAL) as life, new_installation() as environment:
        for name, took in life.operations(Command(life.url, LOCAL, **environment)):
            times = session.gap(f"{name}, first use", took.seconds, "a later command", later[name].seconds)
            row(name, took.seconds, took.processor, later[name].seconds, times)
    _python_table(session, UncachedFolder(), [session.base])


def _calls(operation: str) -> int:
    return RELEASES if operation == "ingest" else 1


def _python_table(session: Session, place, cases) -> None:
    header("input", "store", "operation", "seconds", "processor", "floor", "which is", "times floor")
    for wanted in cases:
        for name, (took, beside, floor) in _in_python(session, wanted, place).items():
            times = session.gap(f"{name}, {wanted}, {place.name}, Python", took.seconds, beside, floor)
            row(str(wanted), place.name, name, took.seconds, took.processor, floor, beside, times)


@cache
def _in_python(session: Session, wanted: Input, place) -> dict[str, Measured]:
    with new_life(session, wanted._replace(size="small"), place) as life:  # loads the kernels
        list(life.operations(Python(life.url, place)))
    return without_compiling(partial(_beside_floors, session, wanted, place))


def _beside_floors(session: Session, wanted: Input, place) -> dict[str, Measured]:
    with new_life(session, wanted, place) as life:
        measured, before = {}, {}
        for name, took in life.operations(Python(life.url, place)):
            after = place.fs.du(life.url, total=False)
            beside, floor = _floor(life, name, before, after)
            least = median_run(partial(_prepared, life, floor), session.options.repeats, FLOOR_SECONDS)
            measured[name], before = Measured(took, beside, least.seconds), after
        return measured


def _prepared(life: Life, floor) -> Timing:
    life.place.prepare(life.inputs, life.url)
    return floor()


def _floor(life: Life, operation: str, before: dict[str, int], after: dict[str, int]):
    """Its name, and a function that times it. `before` and `after` have the sizes of the corpus's files."""
    place, inputs = life.place, sorted(life.place.fs.find(life.inputs))

    def listing() -> Timing:
        return timed(place.fs.find, life.url)

    def list_and_delete() -> Timing:
        freed = [size for path, size in before.items() if path not in after]
        return Timing(listing().seconds + floors.delete(place, freed).seconds, 0)

    def replay() -> Timing:
        with place.fresh() as url:
            others = [f"{life.inputs}/{name}" for name in NAMES if name != WITHDRAWN]
            took = timed(ingest_all, Corpus(url, place.options), others)
        kept = Corpus(life.url, place.options).status().kept
        life.session.require_same(f"Kept of {life.wanted} without {WITHDRAWN}", "a withdrawal", kept)
        life.session.require_same(f"Kept of {life.wanted} without {WITHDRAWN}", "a replay", took.result.kept)
        return took

    def rewriting(*first) -> Timing:
        changed = [path for path, size in after.items() if before.get(path) != size]
        published = [path for path in changed if "/data/" in path and path.endswith(".parquet")]
        parts = [listing(), *(part() for part in first), floors.rewrite(place, published)]
        return Timing(sum(part.seconds for part in parts), 0)

    written = [path for path in after if path not in before]
    one_file = "decoding one input file", partial(floors.decode, place, inputs[-1:])
    all_files = "decoding the inputs", partial(floors.decode, place, inputs)
    copying = "copying what it wrote", partial(floors.copy, place, written)
    return {
        "ingest": ("rewriting", partial(floors.rewrite, place, inputs)),
        "status": ("listing the corpus", listing),
        "explain an id": one_file,
        "explain a text": one_file,
        "report": all_files,
        "labels": all_files,
        "snapshot": copying,
        "withdraw": ("ingesting the others again", replay),
        "exclude passages": (
            "decoding the inputs, and rewriting what changed",
            partial(rewriting, all_files[1]),
        ),
        "changes": ("listing the corpus", listing),
        "changes, with documents": all_files,
        "compact": copying,
        "gc": ("listing, and deleting as much", list_and_delete),
        "check": ("reading and hashing the corpus", partial(floors.read_and_hash, place, list(after))),
    }.get(operation, ("listing, and rewriting what changed", rewriting))


@cache
def _by_command(session: Session, wanted: Input, place) -> dict[str, Measured]:
    in_python = _in_python(session, wanted, place)  # fills the kernel cache
    with new_life(session, wanted, place) as life:
        return {
            name: _above(in_python[name], took, "imports", _import_seconds(name, place) * _calls(name))
            for name, took in life.operations(Command(life.url, place))
        }


def _by_airflow(session: Session, wanted: Input, place) -> dict[str, Measured]:
    from benchmarks.features.dags import dags_on

    in_python = _in_python(session, wanted, place)
    with new_life(session, wanted, place) as life, dags_on(life) as dags:
        return {
            name: _above(in_python[name], took, "an idle Airflow", dags.idle_seconds * _calls(name))
            for name, took in life.operations(dags)
        }


def _above(in_python: Measured, took: Timing, overhead: str, seconds: float) -> Measured:
    return Measured(took, f"Python and {overhead}", in_python.took.seconds + seconds)


def _import_seconds(operation: str, place) -> float:
    heavy = () if operation in LIGHT_OPERATIONS else ("numba", "pyarrow.parquet")
    return _start_seconds("typer", "s3fs" if place.s3 else "fsspec", *heavy)


@cache
def _start_seconds(*modules: str) -> float:
    return median_run(partial(floors.start_python, modules), 3).seconds


INTERFACES = {
    "python": ("Python", _in_python),
    "command": ("command", _by_command),
    "airflow": ("Airflow", _by_airflow),
}
