# From the repository's root: docker build -f deploy/Dockerfile -t bus-middleware .
FROM python:3.12-slim-bookworm AS build
COPY pyproject.toml README.md LICENSE /source/
COPY bus_middleware /source/bus_middleware
RUN python -m venv /opt/busmw && /opt/busmw/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
# Node runs a policy's JavaScript validators, and nats-server is for `busmw up`.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends nodejs nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home busmw
COPY --from=build /opt/busmw /opt/busmw
ENV PATH=/opt/busmw/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/busmw
EXPOSE 7411
ENTRYPOINT ["busmw"]
CMD ["--help"]
