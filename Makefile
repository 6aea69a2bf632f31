PYTHON ?= python3
SPACES ?= ../shared/spaces
SWEEPS ?= ../shared/sweeps
DEVICE ?= cpu
# For the GPU kit: the architectures of TVM's cubins, and the host's Python.
ARCH ?= sm_90
KIT_PYTHON ?= 3.12
BIN := .venv/bin
PEERS := .venv/peers
REPLAYED := $(if $(wildcard $(SPACES)),$(patsubst %,"% $(SPACES)",regret search_cost device_time runners))
REPLAYED += $(if $(wildcard $(SWEEPS)),"tables $(SWEEPS)")
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
PINS := pyproject.toml constraints.txt
# pip leaves compiling to the first import, so without bytecode every process would start slowly.
unexport PYTHONDONTWRITEBYTECODE

# CUDA's major version. 13 needs driver 580 or later, and a GPU from Turing (7.5) on.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F', ' 'NF == 2 && ($$1 + 0 < 580 || $$2 + 0 < 7.5) { old = 1 } END { print old ? 12 : 13 }')
ALL_EXTRAS = operator,tvm,onnx,cuda$(CUDA),opencl,report,dev
# The CUDA and OpenCL wheels are large, so the demo takes one only where there is a GPU for it.
DEMO_EXTRAS := tvm,report$(shell if nvidia-smi -L >/dev/null 2>&1; then echo ,cuda$(CUDA); \
	elif [ -e /dev/kfd ] || [ -d /dev/dri ]; then echo ,opencl; fi)

.PHONY: demo setup test drills lint generate images gpu-kit bench cluster cluster-down

demo: .venv/for-demo
	$(BIN)/isotune run --fresh examples/matmul.yaml

setup: .venv/for-all

test: lint .venv/for-tests
	$(BIN)/pytest -n 2 --dist loadgroup

# Too slow for `make test`.
drills: .venv/for-tests
	$(BIN)/pytest tests/cluster/drills/*.py

lint: .venv/for-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

generate: .venv/for-all
	$(BIN)/python -m scripts.generate

images:
	scripts/images.sh

gpu-kit: .venv/for-all
	$(BIN)/python -m scripts.gpu_kit.build dist/isotune-gpu-kit.tar --python $(KIT_PYTHON) --arch $(ARCH)

# Each runs even if an earlier one has missed its target.
bench: .venv/for-triton $(PEERS)/for-$(DEVICE)
	$(if $(REPLAYED),,@echo "No replayed benchmarks: name recordings, as in: make bench SPACES=FOLDER")
	@code=0; for each in "metaschedule --device $(DEVICE)" \
		"tiled_matmul --device $(DEVICE) $(PEERS)/bin/python" \
		checks cubins gpu_search builder_pods triton_compile own_cost startup guard gate ledger capacity many_problems $(REPLAYED); do \
		printf '\n== %s\n' "$$each"; $(BIN)/python -m benchmarks.$$each || code=1; \
	done; exit $$code

cluster: .venv/for-all
	$(BIN)/python -m tests.support.cluster up

cluster-down: .venv/for-all
	$(BIN)/python -m tests.support.cluster down

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"isotune needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/for-demo: $(PINS) .venv/cuda-$(CUDA) | $(BIN)/pip
	$(PIP) -e '.[$(DEMO_EXTRAS)]'
	@touch $@

# Another major version installs again.
.venv/cuda-$(CUDA): | $(BIN)/pip
	@rm -f .venv/cuda-*; touch $@

.venv/for-all: $(PINS) .venv/cuda-$(CUDA) | $(BIN)/pip
	$(PIP) -e '.[$(ALL_EXTRAS)]'
	@touch $@ .venv/for-demo

.venv/for-triton: .venv/for-all
	$(PIP) -e '.[$(ALL_EXTRAS),triton]' 'torch<=2.13.0' 'triton<=3.9.0'
	@touch $@

.venv/for-tests: .venv/for-all
	$(PIP) -e '.[$(ALL_EXTRAS),test]'
	@touch $@

# Apart, since XGBoost would import the scikit-learn that they bring, and slow the TVM benchmark.
$(PEERS)/for-cpu: constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(subst $(BIN),$(PEERS)/bin,$(PIP)) kernel_tuner
	@touch $@

# PyTorch brings Triton, cuda-bindings and NVRTC, in other versions than constraints.txt has.
$(PEERS)/for-cuda: $(PEERS)/for-cpu
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check torch==2.14.1
	$(PEERS)/bin/python -c 'import triton, cuda.bindings, torch; assert torch.cuda.is_available()'
	@touch $@
