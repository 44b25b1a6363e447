"""The index beside the published method's: ingest with durable commits, then withdrawing the fifth release.

    python -m benchmarks.index [--releases 40] [--documents 500000] [--fanout 16] [--skip-published]

Of the generated rows of band keys, 15% share one with an earlier row.
"""

from collections import Counter

from benchmarks.common import header, parser_with, row, scratch, stage_times, timed
from benchmarks.generated import key_stream
from benchmarks.peers.isolation import measure
from puffer_core import Corpus, Rule
from puffer_core.stages.pipelines import ROUND

WITHDRAWN = 4


def ingest(folder, options, documents, left_out=None):
    corpus, seconds, stages = (
        Corpus(folder, rule=Rule.preset("puffer"), fanout=options.fanout),
        0.0,
        Counter(),
    )
    for number, keys in enumerate(key_stream(options.releases, documents)):
        if number != left_out:
            took = timed(corpus.ingest_keys, keys, release=str(number))
            stages.update(took.result.seconds)
            seconds += took.seconds
    return corpus, seconds, stages


def screening(seconds):
    return sum(seconds[step.name] for step in ROUND)


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--releases", type=int, default=40)
    parser.add_argument("--documents", type=int, default=500_000)
    parser.add_argument("--fanout", type=int)
    parser.add_argument("--skip-published", action="store_true")
    options = parser.parse_args()

    def kept(corpus):
        return sum(release.kept for release in corpus.status().releases)

    header("work", "seconds", "times as fast", "kept", "seconds by stage")
    published = None
    if not options.skip_published:
        published = measure("published:keys", options.releases, options.documents)
        row("the published method", published.seconds, 1.0, published.kept, "")
    withdrawals = []
    # The small corpus loads every kernel, and shows whether the commit depends on the size.
    for documents in (options.documents // 100, options.documents):
        with scratch() as folder:
            corpus, seconds, stages = ingest(folder, options, documents)
            before, took = kept(corpus), timed(corpus.withdraw, str(WITHDRAWN))
            withdrawals.append((documents, took.result.seconds, took.seconds))
            after = kept(corpus)
    row("ingest_keys", seconds, published.seconds / seconds if published else "", before, stage_times(stages))
    assert not published or published.kept == before
    with scratch() as folder:
        replayed, replay, stages = ingest(folder, options, options.documents, left_out=WITHDRAWN)
        row("the same without the fifth release", replay, "", kept(replayed), stage_times(stages))
        assert kept(replayed) == after

    header("documents a release", "commit, ms", "second screen, s", "rewriting, s", "merging, s", "in all, s")
    for documents, took, total in withdrawals:
        row(
            documents,
            1000 * took["commit"],
            screening(took),
            took["write"],
            took.get("compact", 0.0),
            total,
        )
    ratio = replay / (took["commit"] + screening(took))
    print(f"\nCommit and second screen: {ratio:.1f}x faster than the replay.")


if __name__ == "__main__":
    main()
