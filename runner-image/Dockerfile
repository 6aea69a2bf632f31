# Build from the repository's root, most easily with `make images`.
# BASE needs Python 3.11 or later with its venv module, and either apt or a C compiler.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# The secrets are optional. They let a build use a mirror and leave no trace of it in the image.
# NVIDIA's container toolkit mounts the OpenCL driver but not the ICD file that announces it.
RUN --mount=type=secret,id=apt,target=/etc/apt/apt.conf.d/99-build \
    if ! command -v cc; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends gcc libc6-dev \
        && apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi \
    && mkdir -p /etc/OpenCL/vendors \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd \
    && echo 'isotune:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'isotune:x:65532:' >> /etc/group

# NVRTC's major version: 12 or 13.
ARG CUDA=12
ARG EXTRAS="tvm onnx opencl"
ARG PINS=
# Triton compiles its launchers when it runs, which takes Python's headers.
RUN --mount=type=secret,id=apt,target=/etc/apt/apt.conf.d/99-build \
    if [ "${EXTRAS}" = triton ] \
        && [ ! -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends libpython3-dev \
        && apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi
COPY pyproject.toml constraints.txt scripts/requirements.py /usr/src/isotune/
RUN --mount=type=secret,id=pip --mount=type=secret,id=ca \
    cd /usr/src/isotune \
    && python3 -m venv /opt/isotune \
    && python3 requirements.py ${EXTRAS} "cuda${CUDA}" > requirements.txt \
    && PIP_CONFIG_FILE=/run/secrets/pip /opt/isotune/bin/pip install --no-cache-dir \
        --disable-pip-version-check --compile -c constraints.txt -r requirements.txt ${PINS}

# NVIDIA's own base images set NVIDIA_VISIBLE_DEVICES=all, which shows every GPU of the node to a
# pod that asked for none. `void` undoes that, and the device plugin overrides it with the pod's GPU.
# GKE mounts the driver at /usr/local/nvidia and leaves it to the image to look there.
ENV PATH=/opt/isotune/bin:${PATH} HOME=/tmp PYTHONUNBUFFERED=1 \
    NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

COPY operator/isotune /usr/src/isotune/operator/isotune
COPY runner-image/isotune_runner /usr/src/isotune/runner-image/isotune_runner
# The package's metadata names the README; an empty one spares a rebuild when the real one changes.
RUN touch /usr/src/isotune/README.md \
    && pip install --no-cache-dir --no-index --no-deps --no-build-isolation --compile /usr/src/isotune

USER 65532:65532
ENTRYPOINT ["python", "-m", "isotune_runner"]
