"""Opens a configured corpus with the credentials of its Airflow Connections."""

import re
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from puffer_core.airflow.config import CorpusConfig
from puffer_core.corpus import Corpus
from puffer_core.errors import UsageError
from puffer_core.execution.monitor import Progress

_SECRET_NAME = re.compile("key|secret|token|password|credential|connection_string")


def open_corpus(config: CorpusConfig, progress: Progress | None = None) -> Corpus:
    own = storage_options(config.connection)
    return Corpus(
        config.url,
        own,
        input_storage_options=(
            own if config.landing_connection is None else storage_options(config.landing_connection)
        ),
        rule=config.wanted_rule,
        keep_removed=config.keep_removed,
        fanout=config.fanout,
        newest_wins=config.newest_wins,
        cache_dir=config.cache_dir,
        cache_size=config.cache_size,
        progress=progress,
    )


def storage_options(connection_id: str | None) -> dict[str, Any]:
    """For fsspec: the fields of an `aws` Connection, then whatever its extra has under `storage_options`."""
    if not connection_id:
        return {}
    try:
        connection = Connection.get(connection_id)
    except AirflowNotFoundException:
        raise UsageError(
            f"Airflow has no Connection {connection_id!r}, which the config file names."
        ) from None
    options = _s3_options(connection) if connection.conn_type in ("aws", "s3") else {}
    options |= connection.extra_dejson.get("storage_options", {})
    for name, value in options.items():
        if _SECRET_NAME.search(name) and isinstance(value, str):
            mask_secret(value)
    return options


def _s3_options(connection: Connection) -> dict[str, Any]:
    extra = connection.extra_dejson
    if extra.get("role_arn"):
        raise UsageError(
            f"Connection {connection.conn_id!r} names a role_arn, which is not assumed here. Give the "
            "workers that role, or name an AWS profile that assumes it as profile_name."
        )
    own_settings = (extra.get("service_config") or {}).get("s3") or {}
    options = {
        "key": connection.login or extra.get("aws_access_key_id"),
        "secret": connection.password or extra.get("aws_secret_access_key"),
        "token": extra.get("aws_session_token"),
        "profile": extra.get("profile_name"),
        "endpoint_url": own_settings.get("endpoint_url") or extra.get("endpoint_url"),
        "config_kwargs": extra.get("config_kwargs"),
        "client_kwargs": {name: extra[name] for name in ("region_name", "verify") if name in extra},
    }
    return {name: value for name, value in options.items() if value}
