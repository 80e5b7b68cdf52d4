# From the project's root: docker build -f deploy/containers/Dockerfile -t distscore:0.2.0 .
FROM python:3.13-slim

WORKDIR /source
COPY pyproject.toml README.md ./
COPY distscore distscore
RUN pip install --no-cache-dir ".[cluster,s3]" && useradd --uid 10001 distscore

# Nothing is written outside /tmp, so the rest can be read-only.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 10001
ENTRYPOINT ["distscore"]
