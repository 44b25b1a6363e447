"""How the watcher chooses among corpora, with Airflow's table of runs stood in for."""

import pytest

from puffer_core.airflow.config import Config, CorpusConfig


@pytest.fixture
def runs():
    """The state of each run, by id."""
    return {}


@pytest.fixture
def look(own_home, tmp_path, runs):
    from puffer_core.airflow import watch

    corpora = {}
    for name in ("one", "two"):
        corpora[name] = CorpusConfig(url=str(tmp_path / name), landing=str(tmp_path / f"{name}-landing"))
        for release in ("r2", "r1"):
            (tmp_path / f"{name}-landing" / release).mkdir(parents=True)
            (tmp_path / f"{name}-landing" / release / "_SUCCESS").touch()

    class KnownRuns(watch.IngestRuns):
        def exists(self, run_id, states=None):
            return run_id in runs

        def is_ingesting(self, corpus):
            return any(run_id.startswith(corpus) and state == "running" for run_id, state in runs.items())

    trigger = watch.LandingTrigger(KnownRuns())

    def start_next():
        event = trigger.look(Config(corpora=corpora, poll_seconds=0))
        if event is None or "error" in event:
            return event
        runs[event["run_id"]] = "running"
        return event["conf"]["corpus"], event["conf"]["release"]

    return start_next


def test_a_corpus_waits_only_for_its_own_ingest(look, runs):
    assert [look(), look(), look()] == [("one", "r1"), ("two", "r1"), None]
    runs[max(runs)] = "failed"
    assert [look(), look()] == [("two", "r2"), None]


def test_a_corpus_that_cannot_be_read_holds_up_no_other_and_is_then_reported(look, tmp_path):
    (tmp_path / "one-landing").rename(tmp_path / "elsewhere")
    (tmp_path / "one-landing").write_text("not a folder")

    first, *quiet, last = (look() for _ in range(10))

    assert (first, set(quiet)) == (("two", "r1"), {None})
    assert last["error"].startswith("Cannot watch one: ")
