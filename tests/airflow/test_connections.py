import json

import pytest

from puffer_core import UsageError

AWS = {"conn_type": "aws", "login": "name", "password": "hidden-1"}


@pytest.fixture
def options_from(own_home, monkeypatch):
    from puffer_core.airflow.connections import storage_options

    def convert(connection):
        monkeypatch.setenv("AIRFLOW_CONN_STORE", json.dumps(connection))
        return storage_options("store")

    return convert


def test_an_aws_connection_becomes_options_of_s3fs(options_from):
    extra = {
        "endpoint_url": "http://127.0.0.1:1",
        "region_name": "eu-west-1",
        "aws_session_token": "hidden-2",
    }

    assert options_from(AWS | {"extra": extra | {"storage_options": {"requester_pays": True}}}) == {
        "key": "name",
        "secret": "hidden-1",
        "token": "hidden-2",
        "endpoint_url": "http://127.0.0.1:1",
        "client_kwargs": {"region_name": "eu-west-1"},
        "requester_pays": True,
    }


@pytest.mark.parametrize(("service", "port"), [("s3", 2), ("sts", 1)])
def test_the_endpoint_for_s3_comes_before_the_general_one(options_from, service, port):
    extra = {
        "endpoint_url": "http://127.0.0.1:1",
        "service_config": {service: {"endpoint_url": "http://127.0.0.1:2"}},
    }

    assert options_from(AWS | {"extra": extra})["endpoint_url"] == f"http://127.0.0.1:{port}"


def test_secrets_are_masked_in_logs(options_from):
    from airflow.sdk._shared.secrets_masker import redact

    options_from({"conn_type": "generic", "extra": {"storage_options": {"account_key": "hidden-3"}}})

    assert redact("refused hidden-3") == "refused ***"


def test_a_role_is_refused_rather_than_ignored(options_from):
    with pytest.raises(UsageError, match="role_arn"):
        options_from(AWS | {"extra": {"role_arn": "arn:aws:iam::1:role/r"}})
