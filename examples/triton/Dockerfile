# The runner image, with PyTorch and the Triton that comes with it:
#   docker build --build-arg RUNNER=REGISTRY/isotune-runner:TAG -t REGISTRY/triton-runner:TAG .
ARG RUNNER
FROM ${RUNNER}

# Triton compiles its launchers with the image's C compiler, and caches under HOME, which is /tmp.
# PyPI's PyTorch needs driver 580 or later. For an older one, add --build-arg TORCH=torch==2.10.0.
ARG TORCH=torch
USER 0
RUN pip install --no-cache-dir "${TORCH}"
USER 65532:65532
