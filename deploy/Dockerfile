# From the checkout's root: docker build --file deploy/Dockerfile --tag exchange8 .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN python -m venv /opt/exchange8 \
    && /opt/exchange8/bin/pip install --no-cache-dir --constraint constraints.txt '.[parquet]'
# A copy keeps the checkout's mode, which may let only its owner read it.
COPY deploy/probe.py ./
RUN install --mode 0644 probe.py /opt/exchange8/

FROM ${BASE}
RUN groupadd --gid 10008 exchange8 \
    && useradd --uid 10008 --gid exchange8 --home-dir /var/lib/exchange8 exchange8 \
    && install --directory --mode 0700 --owner exchange8 --group exchange8 \
        /var/lib/exchange8 /var/lib/exchange8/issuer /var/lib/exchange8/manifests \
        /var/lib/exchange8/providers
COPY --from=build /opt/exchange8 /opt/exchange8
ENV PATH=/opt/exchange8/bin:$PATH EXCHANGE8_DATA=/var/lib/exchange8 PYTHONUNBUFFERED=1
USER 10008:10008
WORKDIR /etc/exchange8
VOLUME /var/lib/exchange8
EXPOSE 8080 7800

# Alive, and not ready: restarting a node does nothing for a database that is away.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "/opt/exchange8/probe.py", "health"]
# It drains on this signal. Allow it 45 s: docker run --stop-timeout 45
STOPSIGNAL SIGTERM
ENTRYPOINT ["exchange8"]
# A node that shares a database needs --peer 0.0.0.0:7800 too, and one alone refuses it.
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
