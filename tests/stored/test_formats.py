"""Every format has its archive, and a corpus that a later version wrote is refused."""

import subprocess
import sys

import pytest

from puffer_core import Corpus, UsageError
from puffer_core.catalog.sealed import FORMAT
from tests.stored.support import kinds_in
from tests.support.rules import KINDS
from tests.support.scenes import overlapping
from tests.support.snapshots import snapshot

RELEASED = [1, 2]


def test_every_released_format_has_its_archive():
    """To release a format, run `python -m tests.stored.make`, and keep the older archives."""
    assert all(kinds_in(format) == set(KINDS) for format in RELEASED)
    assert FORMAT - RELEASED[-1] <= 1


@pytest.fixture(params=["created", "last changed"])
def newer(request, tmp_path):
    """A corpus that a later version created, or only changed last."""
    release = overlapping(tmp_path, "a", 0)
    if request.param == "last changed":
        release.ingest(Corpus(tmp_path / "corpus"))
    older = set(tmp_path.glob("corpus/**/*.json"))
    overlapping(tmp_path, "b", 2).ingest(Corpus(tmp_path / "corpus"))
    for path in set(tmp_path.glob("corpus/**/*.json")) - older:
        path.write_text(path.read_text().replace(f'{{"format":{FORMAT},', f'{{"format":{FORMAT + 1},'))
    return Corpus(tmp_path / "corpus")


REFUSAL = f"has format {FORMAT + 1}, and this version of PUFFER reads up to format {FORMAT}. Upgrade PUFFER."


def test_every_method_refuses_a_newer_format_and_changes_nothing(newer, tmp_path):
    release, before = overlapping(tmp_path, "c", 4), snapshot(newer.url)
    calls = [newer.create, newer.status, newer.report, newer.compact, newer.check, newer.repair, newer.gc]
    calls += [lambda: release.ingest(newer), lambda: newer.withdraw("b"), lambda: newer.protect("b")]
    calls += [lambda: newer.removals("b"), lambda: newer.explain(text="cat")]
    for call in calls:
        with pytest.raises(UsageError, match=REFUSAL):
            call()
    assert snapshot(newer.url) == before


def test_the_command_refuses_a_newer_format_in_one_line(newer):
    done = subprocess.run(
        [sys.executable, "-m", "puffer_core", "status", newer.url], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("Error: ")
    assert line.endswith(REFUSAL)
