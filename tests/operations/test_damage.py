"""Damage gives an error that names the file, or the right result. `check` finds it and `repair` mends it."""

import random
import shutil

import numpy as np
import pytest

from puffer_core import Corpus, DamageError, PufferError, Rule
from tests.support import scenes
from tests.support.oracle import assert_matches_oracle


def damage(path, how, rng):
    data = bytearray(path.read_bytes())
    if how == "missing":
        path.unlink()
    elif how == "cut":
        path.write_bytes(data[: rng.randrange(len(data))])
    else:
        # Small tables are mostly padding.
        data[rng.choice([at for at, byte in enumerate(data) if byte])] ^= 1 << rng.randrange(8)
        path.write_bytes(data)


def damaged_copies(tmp_path, how, folders):
    rng = random.Random(how)
    paths = sorted(p for folder in folders for p in (tmp_path / "corpus" / folder).rglob("*") if p.is_file())
    for path in paths:
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        shutil.copytree(tmp_path / "corpus", tmp_path / "copy")
        relative = str(path.relative_to(tmp_path / "corpus"))
        damage(tmp_path / "copy" / relative, how, rng)
        yield relative, tmp_path / "copy"


@pytest.mark.parametrize("how", ["flipped", "cut", "missing"])
@pytest.mark.parametrize("name", ["ingest", "withdraw", "withdraw from reserve"])
def test_damage_never_gives_a_wrong_result(name, how, tmp_path):
    scene = scenes.stage(name, tmp_path / "corpus", tmp_path)
    errors = []
    for path, url in damaged_copies(tmp_path, how, ["index", "manifests", "releases"]):
        try:
            scene.run(Corpus(url))
            assert_matches_oracle(Corpus(url), scene.after)
        except PufferError as error:
            errors.append((path, str(error)))
    assert len(errors) >= 5
    assert [(path, message) for path, message in errors if path not in message] == []


@pytest.mark.parametrize("how", ["flipped", "cut", "missing"])
def test_check_names_the_file_and_repair_mends_it(how, tmp_path):
    scene = scenes.stage("withdraw from reserve", tmp_path / "corpus", tmp_path)
    records = {f"releases/{release.record}.json" for release in Corpus(tmp_path / "corpus").status().releases}
    later = scenes.overlapping(tmp_path, "later", 3)
    for path, url in damaged_copies(tmp_path, how, ["index", "releases", "data"]):
        problems = Corpus(url).check().problems
        assert [problem.path for problem in problems] == [path]
        report = Corpus(url).repair()
        assert report.ok == (path not in records), report
        if report.ok:
            later.ingest(Corpus(url))
            Corpus(url).gc()
            assert_matches_oracle(Corpus(url), [*scene.before, later])


def test_a_release_whose_record_is_lost_can_still_be_withdrawn(tmp_path):
    scene = scenes.stage("withdraw", tmp_path / "corpus", tmp_path)
    (tmp_path / f"corpus/releases/{Corpus(tmp_path / 'corpus').status().releases[0].record}.json").unlink()
    scene.run(Corpus(tmp_path / "corpus"))
    assert_matches_oracle(Corpus(tmp_path / "corpus"), scene.after)


def test_lost_manifests_are_not_an_empty_history(tmp_path):
    scene = scenes.stage("ingest", tmp_path / "corpus", tmp_path)
    shutil.rmtree(tmp_path / "corpus/manifests")
    with pytest.raises(DamageError, match=r"000000000001\.json is missing"):
        scene.run(Corpus(tmp_path / "corpus"))


@pytest.mark.parametrize("victim", ["newest manifest", "segment", "record"])
def test_gc_stops_when_it_cannot_tell_what_is_needed(victim, tmp_path):
    scenes.stage("gc", tmp_path / "corpus", tmp_path)
    status = Corpus(tmp_path / "corpus").status()
    paths = {
        "newest manifest": f"manifests/{status.manifest_version:012}.json",
        "segment": f"index/{status.releases[0].segment}/segment.json",
        "record": f"releases/{status.releases[0].record}.json",
    }
    (tmp_path / "corpus" / paths[victim]).write_bytes(b"{")
    before = sorted((tmp_path / "corpus").rglob("*"))
    with pytest.raises(DamageError, match=paths[victim]):
        Corpus(tmp_path / "corpus").gc(abandoned_after=0)
    assert sorted((tmp_path / "corpus").rglob("*")) == before


def test_a_flip_in_any_block_of_a_large_segment_is_noticed(tmp_path):
    keys = np.random.default_rng(0).integers(1, 2**64, (20_000, 8), np.uint64)
    Corpus(tmp_path / "corpus", rule=Rule.preset("puffer")).ingest_keys(keys, release="a")
    (part,) = (tmp_path / "corpus/index").rglob("keys-*")
    sound, rng = part.read_bytes(), random.Random(0)
    for _ in range(30):
        damage(part, "flipped", rng)
        with pytest.raises(DamageError, match=part.name):
            Corpus(tmp_path / "corpus").ingest_keys(keys, release="b")
        part.write_bytes(sound)


@pytest.mark.parametrize("how", ["cut", "missing"])
def test_damage_on_object_storage_names_the_object(how, s3, tmp_path):
    url = s3.new_url()
    scene = scenes.stage("ingest", url, tmp_path, s3.options)
    segment = Corpus(url, s3.options).status().segments[0].id
    (part,) = s3.fs.glob(f"{url}/index/{segment}/keys-*")
    s3.fs.rm_file(part) if how == "missing" else s3.fs.pipe_file(part, b"")
    with pytest.raises(DamageError, match=part):
        scene.run(Corpus(url, s3.options))
    assert Corpus(url, s3.options).repair().ok
    scene.run(Corpus(url, s3.options))
    assert_matches_oracle(Corpus(url, s3.options), scene.after, s3.options)
