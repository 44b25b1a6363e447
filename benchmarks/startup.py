"""`status` and a 100-document ingest, as commands and in Python, with 10 releases and with 1,000.

python -m benchmarks.startup
"""

from itertools import count
from statistics import median

from benchmarks.common import command_seconds, header, row, scratch, timed
from benchmarks.generated import short_texts, write_release
from puffer_core import Corpus

RUNS = 7


def main() -> None:
    header("releases", "`puffer status`, s", "`puffer ingest`, s", "`status()`, ms", "`ingest()`, ms")
    with scratch() as folder:
        url, numbers = folder / "corpus", count()

        def release():
            number = next(numbers)
            return write_release(
                folder / f"r{number}", [short_texts(number * 100, 100, words=400)]
            ), f"r{number}"

        def by_command():
            inputs, name = release()
            return command_seconds("ingest", url, inputs, "--release", name)

        def in_python(corpus=None):
            inputs, name = release()
            return timed(lambda: (corpus or Corpus(url)).ingest(inputs, release=name)).seconds

        corpus = Corpus(url)
        for size in (10, 1000):
            for _ in range(size - (len(corpus.status().releases) if corpus.exists() else 0)):
                in_python(corpus)
            measures = [
                lambda: command_seconds("status", url),
                by_command,
                lambda: 1000 * timed(lambda: Corpus(url).status()).seconds,
                lambda: 1000 * in_python(),
            ]
            row(size, *(median(measure() for _ in range(RUNS)) for measure in measures))


if __name__ == "__main__":
    main()
