# No image has been built from this file yet; docs/operating.md says what is tested.
FROM python:3.12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY LICENSE MANIFEST.in README.md pyproject.toml setup.py ./
COPY src src
RUN python -m venv /opt/siltmq && /opt/siltmq/bin/pip install --no-cache-dir ".[all]"

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/siltmq siltmq \
    && install --directory --owner siltmq --group siltmq /var/lib/siltmq
COPY --from=build /opt/siltmq /opt/siltmq
ENV PATH=/opt/siltmq/bin:$PATH
# Variables and not flags, so that they hold with any other arguments.
ENV SILTMQ_LISTEN=0.0.0.0:9092 SILTMQ_HTTP=0.0.0.0:9080 SILTMQ_LOG_DIRS=/var/lib/siltmq/data
USER 10001:10001
WORKDIR /var/lib/siltmq
VOLUME /var/lib/siltmq
EXPOSE 9092 9080
# The Kafka port opens once the broker serves. /healthz fails for things that no restart mends.
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import os, socket; socket.create_connection(('127.0.0.1', int(os.environ['SILTMQ_LISTEN'].rpartition(':')[2])), 5)"]
ENTRYPOINT ["siltmq"]
CMD ["serve"]
