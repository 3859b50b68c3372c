# In the repository's root: docker build -f docs/deploy/Dockerfile -t cronledger .
ARG BASE=debian:bookworm-slim
FROM $BASE

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash ca-certificates curl git nodejs npm openssh-client python3 python3-pip python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md checksums.lock /tmp/source/
COPY py /tmp/source/py
COPY sql /tmp/source/sql
RUN python3 -m venv /opt/cronledger \
    && /opt/cronledger/bin/pip install --no-cache-dir '/tmp/source[postgres,vault]' \
    && ln -s /opt/cronledger/bin/cronledger /usr/local/bin/ \
    && rm -rf /tmp/source \
    && useradd --uid 1000 --create-home tasks \
    && mkdir --mode 0700 /var/lib/cronledger
COPY docs/deploy/entrypoint.sh /usr/local/lib/cronledger-entrypoint.sh

# `serve` is root, so that it alone can read the home. Tasks are not.
ENV CRONLEDGER_HOME=/var/lib/cronledger \
    CRONLEDGER_SCRIPTS=/ql/data/scripts \
    CRONLEDGER_RUN_AS=tasks \
    LANG=C.UTF-8
VOLUME /var/lib/cronledger
EXPOSE 5700

HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:5700/health"]
# tini reaps what tasks leave behind, and passes SIGTERM to `serve` alone.
ENTRYPOINT ["tini", "-s", "--", "sh", "/usr/local/lib/cronledger-entrypoint.sh"]
CMD ["serve", "--listen", "0.0.0.0:5700"]
