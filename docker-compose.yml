# brandlift on Airflow's CeleryExecutor. Copy .env.example to .env first; see docs/operations.md.
name: brandlift

x-environment: &environment
  BRANDLIFT_WORKSPACE: /workspace
  AIRFLOW__CORE__DAGS_FOLDER: /opt/brandlift/dags
  AIRFLOW__CORE__PLUGINS_FOLDER: /opt/brandlift/plugins
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?set it in .env}
  AIRFLOW__CORE__PARALLELISM: "256"
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG: ${BRANDLIFT_SLOTS:-4}
  # Tasks wait in Airflow's queue, which has priorities and no time limit, and not in Celery's.
  AIRFLOW__CORE__DEFAULT_POOL_TASK_SLOT_COUNT: ${BRANDLIFT_SLOTS:-4}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/airflow
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${BRANDLIFT_WORKER_SLOTS:-2}
  AIRFLOW__API__BASE_URL: ${BRANDLIFT_URL:-http://127.0.0.1:${BRANDLIFT_PORT:-8080}}
  AIRFLOW__API__INSTANCE_NAME: brandlift
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?set it in .env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?set it in .env}
  AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.3"
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "120"
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "30"
  AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES: "1"
  AIRFLOW__METRICS__STATSD_ON: ${STATSD_ON:-False}
  AIRFLOW__METRICS__STATSD_HOST: ${STATSD_HOST:-localhost}
  AIRFLOW__METRICS__STATSD_PORT: ${STATSD_PORT:-8125}
  # Passed on only where they are set.
  BRANDLIFT_WEBHOOK_URL:
  BRANDLIFT_SMTP_PASSWORD:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-airflow: &airflow
  build: .
  user: ${BRANDLIFT_UID:?set it in .env}
  init: true
  restart: unless-stopped
  environment: *environment
  volumes:
    - ${BRANDLIFT_WORKSPACE:?set it in .env}:/workspace
    - logs:/airflow/logs
  depends_on:
    setup: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-check: &check
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 2m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 5s

  setup:
    <<: *airflow
    restart: "no"
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        airflow users create --username admin --password="$$ADMIN_PASSWORD" --role Admin \
          --firstname Admin --lastname Admin --email admin@example.com
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?set it in .env}
    depends_on:
      postgres: { condition: service_healthy }

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports:
      - 127.0.0.1:${BRANDLIFT_PORT:-8080}:8080
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://api-server:8080/api/v2/monitor/health")

  # Every service shares the `logs` volume, so none needs to serve its logs.
  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

  worker:
    <<: *airflow
    command: [python, -m, brandlift_tasks.orchestration.preloaded, celery, worker, --skip-serve-logs]
    stop_grace_period: 5m
    deploy:
      replicas: ${BRANDLIFT_WORKERS:-2}
    depends_on:
      api-server: { condition: service_healthy }
    healthcheck:
      <<: *check
      test:
        - CMD-SHELL
        - >-
          celery --app airflow.providers.celery.executors.celery_executor.app
          inspect ping --timeout 10 --destination "celery@$$HOSTNAME"

volumes:
  postgres:
  logs:
