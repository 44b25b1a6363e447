"""Every operation through each interface. Each section's docstring is printed above its table."""

from functools import cache, partial
from typing import NamedTuple

from benchmarks.common import Timing, header, ingest_all, median_run, row, scratch, timed
from benchmarks.features import floors
from benchmarks.features.inputs import RELEASES, Input
from benchmarks.features.interfaces import Command, Python
from benchmarks.features.life import NAMES, WITHDRAWN, Life, new_life
from benchmarks.features.places import Folder, UncachedFolder
from benchmarks.features.session import Session, without_compiling
from puffer_core import Corpus

LOCAL = Folder()
FLOOR_SECONDS = 0.5  # a floor that takes longer is timed once
LIGHT_OPERATIONS = ("status", "gc")  # they need neither Arrow nor a kernel


class Measured(NamedTuple):
    took: Timing
    beside: str
    floor: float


def python(session: Session) -> None:
    """Every operation from Python, on a local folder, warm.

    Warm: this process has done the operation before, and the files are in the page cache. The corpus is
    opened anew for each. The second release is withdrawn, and `compact` merges the other three.
    """
    others = [session.base._replace(kind=kind) for kind in session.options.inputs]
    _python_table(session, LOCAL, dict.fromkeys([*session.base_at_each_size, *others]))


def s3(session: Session) -> None:
    """Every operation from Python, with inputs and corpus on S3.

    MinIO runs on loopback and shares the cores. The floors send 16 requests at a time.
    """
    _python_table(session, session.bucket, session.base_at_each_size)


def command(session: Session) -> None:
    """Every operation as a command: a fresh process, with the kernels in their cache on disk.

    The floor is the time from Python, and for each process that of one which only imports the libraries.
    """
    header("input", "store", "operation", "seconds", "processor", "from Python", "imports", "times floor")
    for wanted, place in _interface_cases(session):
        in_python = _in_python(session, wanted, place)
        for name, took in _by_command(session, wanted, place).items():
            warm, imports = in_python[name].took.seconds, _import_seconds(name, place) * _calls(name)
            work = f"{name}, {wanted}, {place.name}, command"
            times = session.gap(work, took.seconds, "Python and imports", warm + imports)
            row(str(wanted), place.name, name, took.seconds, took.processor, warm, imports, times)


def airflow(session: Session) -> None:
    """Every operation through an embedded Airflow.

    A run is timed from the request to its end. The floor is the time from Python, and that of as many
    steps that do nothing, one after another. `compact`, `gc` and `check` have no DAG of their own.
    `status`, `explain` and `report` have no DAG at all: the plugin's pages stand in, on their first
    request, beside a page that reads nothing.
    """
    from benchmarks.features.dags import dags_on

    header("input", "store", "operation", "by", "seconds", "from Python", "doing nothing", "times floor")
    for wanted, place in (case for case in _interface_cases(session) if case[0] == session.base):
        in_python = _in_python(session, wanted, place)
        with new_life(session, wanted, place) as life, dags_on(life.url, life.inputs, place) as dags:
            for name, took in life.operations(dags):
                warm, idle = in_python[name].took.seconds, dags.idle_seconds * _calls(name)
                work = f"{name}, {wanted}, {place.name}, Airflow"
                times = session.gap(work, took.seconds, "Python and an idle Airflow", warm + idle)
                row(str(wanted), place.name, name, dags.route, took.seconds, warm, idle, times)


def cold(session: Session) -> None:
    """Cold starts.

    First use: commands on the small input, starting from an empty kernel cache, so each compiles what
    those before it did not. Cold disk: from Python, with the page cache emptied of inputs and corpus
    before each operation and each floor.
    """
    wanted = session.base._replace(size="small")
    later = _by_command(session, wanted, LOCAL)
    header("first use", "seconds", "processor", "with the kernels cached", "times that")
    with new_life(session, wanted, LOCAL) as life, scratch() as empty:
        for name, took in life.operations(Command(life.url, LOCAL, NUMBA_CACHE_DIR=str(empty))):
            times = session.gap(f"{name}, first use", took.seconds, "a later command", later[name].seconds)
            row(name, took.seconds, took.processor, later[name].seconds, times)
    _python_table(session, UncachedFolder(), [session.base])


def _calls(operation: str) -> int:
    return RELEASES if operation == "ingest" else 1


def _interface_cases(session: Session) -> list[tuple[Input, Folder]]:
    on_s3 = [(session.base, session.bucket)] if "s3" in session.options.stores else []
    return [
        (wanted, LOCAL) for wanted in session.base_at_each_size if "local" in session.options.stores
    ] + on_s3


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

    written = [path for path in after if path not in before]
    one_file = "decoding one input file", partial(floors.decode, place, inputs[-1:])
    return {
        "ingest": ("rewriting", partial(floors.rewrite, place, inputs)),
        "status": ("listing the corpus", listing),
        "explain an id": one_file,
        "explain a text": one_file,
        "report": ("decoding the inputs", partial(floors.decode, place, inputs)),
        "withdraw": ("ingesting the others again", replay),
        "compact": ("copying what it wrote", partial(floors.copy, place, written)),
        "gc": ("listing, and deleting as much", list_and_delete),
        "check": ("reading and hashing the corpus", partial(floors.read_and_hash, place, list(after))),
    }[operation]


@cache
def _by_command(session: Session, wanted: Input, place) -> dict[str, Timing]:
    _in_python(session, wanted, place)  # fills the kernel cache
    with new_life(session, wanted, place) as life:
        return dict(life.operations(Command(life.url, place)))


def _import_seconds(operation: str, place) -> float:
    heavy = () if operation in LIGHT_OPERATIONS else ("numba", "pyarrow.parquet")
    return _start_seconds("typer", "s3fs" if place.s3 else "fsspec", *heavy)


@cache
def _start_seconds(*modules: str) -> float:
    return median_run(partial(floors.start_python, modules), 3).seconds
