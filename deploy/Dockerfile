# From the repository's root: docker build -f deploy/Dockerfile -t bus-middleware .
FROM python:3.12-slim-bookworm AS build
COPY pyproject.toml README.md LICENSE /source/
COPY bus_middleware /source/bus_middleware
RUN python -m venv /opt/busmw && /opt/busmw/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
# nats-server is for `busmw up`, and libstdc++6 for Node.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libstdc++6 nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home busmw
# Node runs a policy's JavaScript validators. They need 20.6 or later, and Debian 12 has 18.
COPY --from=node:24-bookworm-slim /usr/local/bin/node /usr/local/bin/node
COPY --from=build /opt/busmw /opt/busmw
ENV PATH=/opt/busmw/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/busmw
EXPOSE 7411
ENTRYPOINT ["busmw"]
CMD ["--help"]
