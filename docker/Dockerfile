# Build from the top of the checkout:  docker build -f docker/Dockerfile -t caffe-intrinsic .
#
#   (default)            real Caffe on the CPU, the renderer and the models
#   --target torch       the same with the PyTorch engine, for today's GPUs
#   --target caffe-gpu   our package over an image that has a CUDA pycaffe
#
# Versions come from docker/pins, which docker/pin.py writes.
ARG BASE=debian:bookworm-20261005-slim
ARG CAFFE_BASE=${BASE}

# Everything of ours lives in /opt/intrinsic, its Python and C library included, so that it can be
# laid over an image where those are too old.
FROM ${BASE} AS package
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates patchelf python3-venv \
    && python3 -m venv /tmp/bootstrap
COPY . /tmp/source
WORKDIR /tmp/source
ENV CAFFE_INTRINSIC_CACHE=/opt/intrinsic RATTLER_CACHE_DIR=/tmp/rattler \
    PIP_CONSTRAINT=/tmp/source/docker/pins/pip.txt PIP_BUILD_CONSTRAINT=/tmp/source/docker/pins/pip.txt
RUN /tmp/bootstrap/bin/pip install --no-cache-dir filelock platformdirs py-rattler \
    && /tmp/bootstrap/bin/python -c "from caffe_intrinsic.system.conda import ensure_environment; ensure_environment('python', open('docker/pins/conda-python.txt').read().splitlines())" \
    && /opt/intrinsic/python/bin/python -m pip install --no-cache-dir '.[raw,render]' \
    && docker/bundle_libc.sh /opt/intrinsic \
    && cp -r tools docker/entrypoint.sh docker/pins /opt/intrinsic/ \
    && rm -rf /tmp/rattler

FROM package AS caffe
RUN CAFFE_INTRINSIC_CACHE=/opt/caffe /opt/intrinsic/python/bin/python -c "from caffe_intrinsic.training.caffe_install import find_caffe_python; find_caffe_python(open('docker/pins/conda-caffe.txt').read().splitlines())" \
    && rm -rf /tmp/rattler

FROM ${CAFFE_BASE} AS caffe-gpu
ARG CAFFE_PYTHON=/usr/bin/python3
USER root
COPY --from=package /opt/intrinsic /opt/intrinsic
ENV CAFFE_PYTHON=${CAFFE_PYTHON}
RUN install -d -o 65534 -g 65534 /work
WORKDIR /work
ENTRYPOINT ["/opt/intrinsic/entrypoint.sh"]
CMD []

FROM ${BASE} AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libatomic1 libgl1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=package /opt/intrinsic /opt/intrinsic
COPY --from=caffe /opt/caffe /opt/caffe
ENV CAFFE_PYTHON=/opt/caffe/caffe-1.0/bin/python
RUN install -d -o 65534 -g 65534 /work
WORKDIR /work
ENTRYPOINT ["/opt/intrinsic/entrypoint.sh"]
CMD []

FROM runtime AS torch
RUN /opt/intrinsic/python/bin/python -m pip install --no-cache-dir -r /opt/intrinsic/pins/pip.txt

FROM runtime AS cpu
