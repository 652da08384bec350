FROM python:3.11-slim-bookworm

ENV AIRFLOW_HOME=/airflow HOME=/airflow USER=brandlift

WORKDIR /opt/brandlift
COPY . .
# Compiled now, or every task would pay for it. The home is open to any user id, so that the
# containers can run as whoever owns the workspace.
RUN pip install --no-cache-dir --constraint constraints.txt uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraint constraints.txt '.[production]' \
    && useradd --uid 50000 --no-create-home --home-dir /airflow brandlift \
    && mkdir -p /airflow/logs \
    && chmod 1777 /airflow /airflow/logs

USER 50000
WORKDIR /workspace
CMD ["brandlift", "--help"]
