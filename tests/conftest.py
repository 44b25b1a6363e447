import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

# The same examples every time, however slow the machine.
settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.support.s3 import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    """The URL and storage options for a new corpus, on each kind of store."""
    if request.param == "local":
        return str(tmp_path / "corpus"), None
    server = request.getfixturevalue("s3")
    return server.new_url(), server.options


@pytest.fixture
def proxy(s3):
    from tests.support.proxy import faulty_proxy

    with faulty_proxy(s3) as server:
        yield server
