import pytest


# Not for the session, since an idle Airflow takes most of a core from the tests that follow.
@pytest.fixture(scope="package")
def airflow(tmp_path_factory, s3):
    """A running embedded Airflow. Mark its tests `xdist_group("airflow")`, so that they share one."""
    from tests.support.airflow import Airflow
    from tests.support.proxy import faulty_proxy

    with faulty_proxy(s3) as proxy, Airflow(tmp_path_factory.mktemp("airflow"), s3, proxy) as running:
        yield running


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """For tests that import Airflow, which writes to its home."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
