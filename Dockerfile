# The images of docker-compose.yaml.

# MinIO, in the build that the tests run against.
FROM mambaorg/micromamba:2 AS s3
RUN micromamba install --yes --name base --channel conda-forge minio-server \
    && micromamba clean --all --yes \
    && mkdir -p ~/data/corpora ~/data/landing

FROM python:3.11-slim AS airflow
# airflow,gpu or airflow,gpu-cuda13 for a GPU worker. The driver comes from the host.
ARG EXTRAS=airflow,tokens
# Airflow's Celery provider 3.26 cannot import Celery 5.7.
RUN --mount=target=/source \
    pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --constraints /source/requirements.lock \
        "/source[${EXTRAS}]" "apache-airflow[celery,postgres]" "celery<5.7" \
    && puffer warm \
    && useradd --create-home airflow \
    && install --directory --owner airflow /opt/airflow /opt/airflow/logs
ENV AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__LOAD_EXAMPLES=False \
    AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST='[{"name": "puffer", "classpath": "puffer_core.airflow.bundle.PufferBundle", "kwargs": {}}]'
USER airflow
WORKDIR /opt/airflow
