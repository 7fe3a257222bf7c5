# From the repository's root: docker build -f deploy/Dockerfile -t mpctensor .
FROM python:3.11-slim
COPY pyproject.toml README.md /source/
COPY mpctensor /source/mpctensor
COPY party /source/party
RUN pip install --no-cache-dir "/source[tables]" \
    && useradd --uid 10001 --no-create-home party \
    && install -d -o party -m 700 /state
USER 10001
# Kernels compile on first use, for the processor that runs them.
ENV XDG_CACHE_HOME=/state/cache
VOLUME /state
ENTRYPOINT ["mpctensor"]
