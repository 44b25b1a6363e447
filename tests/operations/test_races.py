"""Several writers at once give the result of some serial order."""

import dataclasses
import itertools
import multiprocessing
import random
import shutil

import pytest

from puffer_core import Corpus, Rule
from puffer_core.errors import SupersededError
from tests.support import scenes
from tests.support.faults import Faults, points
from tests.support.oracle import assert_markers_are_true, assert_matches_oracle, published
from tests.support.releases import make_release, text
from tests.support.tasks import WAYS
from tests.support.traces import holding


def assert_is_serial(url, releases, options=None, exclusions=()):
    """`releases` is every one that may be live, by its input folder."""
    corpus = Corpus(url, options)
    by_folder = {str(release.folder): release for release in releases}
    live = []
    for entry in sorted(corpus.status().releases, key=lambda entry: entry.commit):
        file = corpus.provenance(entry.name).files[0]
        release = by_folder[file.source.url.removesuffix(f"/{file.path}")]
        live.append(dataclasses.replace(release, priority=entry.priority, publishes=not entry.blocked))
    assert_matches_oracle(corpus, live, options, exclusions)
    assert corpus.check().problems == []
    return live


RACES = [
    *itertools.product(["ingest", "withdraw"], ["ingest", "withdraw", "same", "gc", "voiding gc"]),
    ("withdraw from reserve", "withdraw"),
    ("withdraw", "reingest"),
    ("replace", "withdraw"),
    ("compact", "voiding gc"),
    ("compact", "withdraw"),
    ("gc", "ingest"),
    ("ingest on top", "ingest"),
    ("ingest on top", "withdraw"),
    ("reorder", "ingest on top"),
    ("ingest", "ingest on top"),
    ("withdraw", "reorder"),
    ("ingest", "exclude"),
    ("withdraw", "exclude"),
    ("exclude", "ingest"),
    ("exclude", "withdraw"),
    ("block", "ingest on top"),
    ("lift", "ingest"),
    ("snapshot", "withdraw"),
    ("snapshot", "exclude"),
    ("snapshot", "voiding gc"),
    ("exclude", "snapshot"),
    ("ingest, newest wins", "ingest"),
    ("ingest, newest wins, chains", "withdraw"),
    ("withdraw, newest wins", "ingest"),
    ("ingest, newest wins", "exclude"),
    ("ingest, against", "ingest on top"),
    ("withdraw, against, chains", "reorder"),
    ("ingest on top, against", "withdraw"),
    ("exclude, against, newest wins", "ingest"),
]


@pytest.mark.parametrize(
    ("name", "rival", "way"),
    [(*race, "in one process") for race in RACES] + [(*race, "as tasks") for race in RACES[::3]],
)
def test_a_rival_that_runs_whole_while_a_writer_stalls_at_any_point(name, rival, way, tmp_path):
    scene = scenes.stage(name, tmp_path / "corpus", tmp_path)
    extra, again = scenes.overlapping(tmp_path, "e", 6), scenes.overlapping(tmp_path, "a", 9)
    url = str(tmp_path / "copy")
    exclude, catches = scenes.takedown(tmp_path, Rule())
    excluded = (catches,) if rival == "exclude" else scene.excluded_after
    rivals = {
        "exclude": exclude,
        "ingest": lambda corpus: extra.ingest(corpus, workers=1),
        "withdraw": lambda corpus: (corpus.withdraw("b", workers=1), corpus.gc()),
        "ingest on top": lambda corpus: extra.ingest(corpus, priority=1, workers=1),
        "reorder": lambda corpus: corpus.reorder("c", priority=1, workers=1),
        "snapshot": lambda corpus: corpus.snapshot("pinned"),
        "same": scene.run,
        "reingest": lambda corpus: (scene.run(corpus), again.ingest(corpus, workers=1)),
        "gc": lambda corpus: (corpus.compact(everything=True, workers=1), corpus.gc()),
        "voiding gc": lambda corpus: corpus.gc(abandoned_after=0),
    }

    def interlude():
        rivals[rival](Corpus(url))
        assert_markers_are_true(published(url))

    names = {release.name for release in scene.after}
    names = {"ingest": names | {"e"}, "withdraw": names - {"b"}, "reingest": names | {"a"}}.get(
        rival.split()[0], names
    )
    for point in points(every=5 if way == "in one process" else 15):
        shutil.rmtree(url, ignore_errors=True)
        shutil.copytree(tmp_path / "corpus", url)
        faults = Faults(point, interlude)
        with pytest.MonkeyPatch.context() as patch:
            faults.install(patch)
            try:
                scene.run(WAYS[way](url))
            except SupersededError:
                assert rival == "reingest"
        if not faults.has_fired:
            break
        live = assert_is_serial(url, [*scene.before, *scene.after, extra, again], exclusions=excluded)
        assert {release.name for release in live} == names
        if "exclude" in (name.split(",")[0], rival):
            assert holding(text(scenes.TAKEN_DOWN[1]), url) == []
    assert point >= 10


def racer(number, url, options, releases, barrier):
    corpus = Corpus(url, options, fanout=2)
    kept, withdrawn = releases
    barrier.wait(600)
    for release in random.Random(number).sample(releases, 2):
        release.ingest(corpus, workers=1)
    if number % 4 == 0:
        corpus.compact(everything=True)
    corpus.withdraw(withdrawn.name, workers=1)
    if number % 2:
        corpus.gc()
    assert kept.ingest(corpus).outcome == "unchanged"


def test_eight_processes_publish_each_shared_document_once(place, tmp_path):
    url, options = place
    rng, context = random.Random(0), multiprocessing.get_context("spawn")
    pairs = [
        [
            make_release(tmp_path, f"{kind}{number}", [text(s) for s in rng.sample(range(40), 12)])
            for kind in "kw"
        ]
        for number in range(8)
    ]
    barrier = context.Barrier(8)
    processes = [context.Process(target=racer, args=(n, url, options, pairs[n], barrier)) for n in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8

    Corpus(url, options).gc()
    live = assert_is_serial(url, [release for pair in pairs for release in pair], options)
    assert sorted(release.name for release in live) == [f"k{number}" for number in range(8)]
    distinct = {row["text"] for release in live for row in release.files["part.parquet"]}
    assert Corpus(url, options).status().kept == len(distinct)
