# From the project's root: docker build --file deploy/Dockerfile --tag weald:0.1.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.txt README.md ./
COPY engine engine
COPY server server
COPY clients/python clients/python
RUN python -m venv /opt/weald \
    && /opt/weald/bin/pip install --no-cache-dir --constraint requirements.txt .
COPY deploy/image/start deploy/image/warm.py /opt/weald/bin/
RUN mkdir /opt/weald/kernels \
    && NUMBA_CACHE_DIR=/opt/weald/kernels /opt/weald/bin/start python /opt/weald/bin/warm.py \
    && chmod -R a+rX /opt/weald

FROM python:3.12-slim
COPY --from=build /opt/weald /opt/weald
RUN useradd --uid 10001 --user-group --no-log-init weald \
    && install --directory --owner weald --group weald /state
USER 10001:10001
# It listens beyond loopback, so it starts only once it is given a way to authenticate callers.
ENV WEALD_REGISTRY=/registry WEALD_STATE=/state WEALD_GRPC=0.0.0.0:8500 WEALD_HTTP=0.0.0.0:8501
EXPOSE 8500 8501
ENTRYPOINT ["/opt/weald/bin/start", "weald"]
CMD ["serve"]
