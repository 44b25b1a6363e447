"""Time and peak memory with `memory="512MB"`, at full size and at a tenth of it.

    python -m benchmarks.scale [--cases releases one-release texts] [--sizes 0.1 1]
                               [--published] [--plot IMAGE]

Each case runs in a process of its own. Making the input is left out of the time, not out of the memory.
The largest takes 20 GB under TMPDIR.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import header, parser_with, row, scratch, timed
from benchmarks.generated import key_rows, key_stream, short_texts, write_release
from benchmarks.memory import in_own_process, own_peak_megabytes
from puffer_core import Corpus, Rule

MEMORY = "512MB"
BATCH = 125_000
CASES = {"releases": (100_000_000, 40), "one-release": (50_000_000, 1), "texts": (20_000_000, 4)}
PUBLISHED = (20_000_000, 40)


def ingest_keys(folder: Path, each: int, releases: int) -> Iterator[float]:
    corpus, making = Corpus(folder / "corpus", rule=Rule.preset("puffer")), []

    def batches(first):
        for at in range(first, first + each, BATCH):
            made = timed(key_rows, at, min(BATCH, first + each - at))
            making.append(made.seconds)
            yield made.result

    for number in range(releases):
        making.clear()
        ingest = partial(corpus.ingest_keys, batches(number * each), release=str(number), memory=MEMORY)
        yield timed(ingest).seconds - sum(making)


def ingest_texts(folder: Path, each: int, releases: int) -> Iterator[float]:
    corpus = Corpus(folder / "corpus")
    for first in range(0, each * releases, each):
        files = (short_texts(at, min(BATCH, each)) for at in range(first, first + each, BATCH))
        inputs = write_release(folder / str(first), files)
        yield timed(corpus.ingest, inputs, release=inputs.name, memory=MEMORY).seconds


def ingest_as_published(folder: Path, each: int, releases: int) -> Iterator[float]:
    from benchmarks.peers.published import Index

    index = Index(folder / "corpus")
    for keys in key_stream(releases, each):
        yield timed(index.ingest, keys).seconds


def measure(ingest, documents: int, releases: int):
    """After each release: documents, seconds and peak MB so far. Then the bytes stored for each document."""
    each, seconds, curve = documents // releases, 0.0, []
    with scratch() as folder:
        for number, took in enumerate(ingest(folder, each, releases), 1):
            curve.append((number * each, seconds := seconds + took, own_peak_megabytes()))
        files = (path for part in ("index", "releases") for path in (folder / "corpus" / part).rglob("*"))
        return curve, sum(path.stat().st_size for path in files) // documents


def plot(curves: dict, image: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 2), 1):
        for name, curve in curves.items():
            axes.plot([point[0] / 1e6 for point in curve], [point[column] for point in curve], label=name)
        title = "Seconds so far" if column == 1 else "Peak resident memory, MB"
        axes.set(title=title, xlabel="million documents in the corpus", xlim=0, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(image, dpi=110)


def main() -> None:
    parser = parser_with(__doc__, "--plot")
    parser.add_argument("--published", action="store_true", help="also run the published method's index")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.1, 1])
    options = parser.parse_args()
    header("case", "documents", "seconds", "documents a second", "peak RSS, MB", "bytes a document")
    curves = {}

    def run(name, ingest, documents, releases):
        curves[name], stored = in_own_process(measure, ingest, documents, releases)
        _, seconds, peak = curves[name][-1]
        row(name, documents, seconds, int(documents / seconds), peak, stored)

    for case in options.cases:
        ingest, (documents, releases) = ingest_texts if case == "texts" else ingest_keys, CASES[case]
        in_own_process(measure, ingest, documents // 1000, releases)  # compiles the kernels
        for size in options.sizes:
            run(case, ingest, int(documents * size), releases)
    if options.published:
        documents, releases = PUBLISHED
        run("published", ingest_as_published, int(documents * max(options.sizes)), releases)
    if options.plot:
        names = {"releases": "PUFFER, keys", "texts": "PUFFER, texts", "published": "published method, keys"}
        plot({label: curves[name] for name, label in names.items() if name in curves}, options.plot)


if __name__ == "__main__":
    main()
