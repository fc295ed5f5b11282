# From the repository's root: docker build -f deploy/Dockerfile -t wakeheads .
FROM python:3.13-slim

COPY wakeheads /source/wakeheads
COPY checkpoints/demo/detector.onnx /source/checkpoints/demo/detector.onnx
COPY deploy/pyproject.toml /source/deploy/pyproject.toml
RUN pip install --no-cache-dir /source/deploy \
    && useradd --uid 10400 --no-create-home wakeheads \
    && install -d -o wakeheads -m 700 /data

USER 10400
ENV NUMBA_CACHE_DIR=/data/kernels
VOLUME /data
EXPOSE 10400

# As outside a container, it listens on loopback until it is given another --uri.
ENTRYPOINT ["wakeheads", "serve"]
