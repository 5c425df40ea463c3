FROM python:3.12-slim AS build

# The build fetches Rust and a linker, which stay in this stage.
COPY . /source
WORKDIR /source
RUN PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
    pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.12-slim

# rsync and ssh copy from another host; fio measures the disks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fio openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=from=build,source=/wheels,target=/wheels \
    --mount=source=constraints.txt,target=/constraints.txt \
    pip install --no-cache-dir --constraint /constraints.txt /wheels/*.whl

RUN useradd --create-home --uid 1000 ingest \
    && install -d -o ingest -g ingest /data /data/store /source
USER ingest
WORKDIR /data

ENTRYPOINT ["ingest"]
CMD ["--help"]
