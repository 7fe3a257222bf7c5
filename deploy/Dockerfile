# From the repository's root: docker build -f deploy/Dockerfile -t mpctensor:0.3.0 .
FROM python:3.11-slim
# Debian drops a version once it is superseded, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /source/
COPY mpctensor /source/mpctensor
COPY party /source/party
RUN pip install --no-cache-dir "/source[tables]" \
    && groupadd --gid 10001 party \
    && useradd --uid 10001 --gid party --no-create-home --home-dir /state party \
    && install -d -o party -g party -m 700 /state
USER 10001:10001
# Kernels compile on first use, for the processor that runs them.
ENV XDG_CACHE_HOME=/state/cache
VOLUME /state
WORKDIR /state
# Linux drops a SIGTERM to a PID 1 without a handler, and a party has none until its imports are done.
ENTRYPOINT ["tini", "--", "mpctensor"]
