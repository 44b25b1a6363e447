# Airflow with Celery workers and an S3 server. `make .env` writes the secrets; docs/deployment.md has the rest.
name: puffer

x-airflow: &airflow
  build: { context: ., target: airflow }
  init: true
  restart: unless-stopped
  environment: &environment
    PUFFER_CONFIG: /etc/puffer/puffer.toml
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make .env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
    AIRFLOW_CONN_OBJECT_STORE: >-
      {"conn_type": "aws", "login": "puffer", "password": "${S3_SECRET:?run make .env}",
      "extra": {"endpoint_url": "http://s3:9000"}}
  volumes:
    - ./include:/etc/puffer:ro
    - logs:/opt/airflow/logs
  depends_on:
    api-server: { condition: service_healthy }
    redis: { condition: service_healthy }
    s3: { condition: service_started }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: { test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow], interval: 5s, retries: 12 }

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment: { REDISCLI_AUTH: "${REDIS_PASSWORD}" }
    healthcheck: { test: [CMD, redis-cli, ping], interval: 5s, retries: 12 }

  s3:
    build: { context: ., target: s3 }
    restart: unless-stopped
    command: [minio, server, /home/mambauser/data]
    environment:
      MINIO_ROOT_USER: puffer
      MINIO_ROOT_PASSWORD: ${S3_SECRET}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [s3:/home/mambauser/data]

  api-server:
    <<: *airflow
    environment:
      <<: *environment
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
      PASSWORDS: '{"admin": "${ADMIN_PASSWORD:?run make .env}"}'
    command: [sh, -c, "printenv PASSWORDS > passwords.json && airflow db migrate && exec airflow api-server"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/api/v2/version').raise_for_status()"]
      interval: 5s
      start_period: 3m

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  # No service serves logs: the UI reads them from the volume.
  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]

  worker:
    <<: *airflow
    command: [python, -m, puffer_core.airflow.preloaded, celery, worker, --skip-serve-logs, --concurrency, "2"]
    deploy: { replicas: 2 }

  gpu-worker:
    <<: *airflow
    profiles: [gpu]
    build: { context: ., target: airflow, args: { EXTRAS: "airflow,tokens,gpu" } }
    command: [python, -m, puffer_core.airflow.preloaded, celery, worker, --skip-serve-logs, --concurrency, "1", --queues, gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  logs:
  postgres:
  s3:
