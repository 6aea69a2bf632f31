#!/bin/sh
# Usage: sh isotune-gpu-kit/run.sh OUT [STAGE...]. PYTHON names the interpreter that has PyTorch.
exec "${PYTHON:-python3}" "$(dirname "$0")/scripts/gpu_kit/run.py" "$@"
