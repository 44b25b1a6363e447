import socket

import pyarrow.parquet as pq
import pytest

from puffer_core import UsageError
from puffer_core.airflow.demo import prepare_samples, run_demo
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.sample import write_samples


def test_a_port_in_use_is_named(tmp_path):
    (tmp_path / "puffer.toml").write_text("corpora.web.url = 'web'")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="--port"):
        EmbeddedAirflow(tmp_path, port=taken.getsockname()[1]).start()


@pytest.mark.xdist_group("airflow")
def test_one_home_has_one_airflow(airflow):
    with pytest.raises(UsageError, match="already running"):
        EmbeddedAirflow(airflow.home).start()
    assert airflow.client.call("GET", "dags/puffer_ingest")["is_paused"] is False


def test_samples_never_go_into_a_users_own_landing_folder(tmp_path):
    (tmp_path / "puffer.toml").write_text("[corpora.web]\nurl = 'corpus'\nlanding = 'landing'")

    assert not prepare_samples(tmp_path)
    with pytest.raises(UsageError, match="not the demo's"):
        run_demo(tmp_path, print)
    assert [path.name for path in tmp_path.iterdir()] == ["puffer.toml"]


def test_a_sample_release_is_the_same_whenever_it_is_written(tmp_path):
    write_samples(tmp_path / "at once", 2, 50)
    write_samples(tmp_path / "in turn", 1, 50)
    write_samples(tmp_path / "in turn", 2, 50)

    assert pq.read_table(tmp_path / "at once/crawl-02") == pq.read_table(tmp_path / "in turn/crawl-02")
