# A fused MoE over many token counts. It needs a GPU and the extra triton. Afterwards:
#   isotune export triton-moe --format vllm --out configs
# For a file to serve with, name vLLM's own kernel and layer in place of this one's.
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: triton-moe
spec:
  workload:
    python:
      inputs: moe.py:make_inputs
      function: moe.py:layer
      reference: moe.py:expected
      triton: {kernel: "moe.py:expert_matmul"}
  problems:
    dimensions:
      - {name: tokens, values: [1, 4, 16, 64, 256, 1024, 4096]}
      - {name: E, values: [8]}
      - {name: "N", values: [512]}
      - {name: hidden, values: [1024]}
  space:
    parameters:
      - {name: BLOCK_SIZE_M, values: [16, 32, 64, 128, 256], default: 64}
      - {name: BLOCK_SIZE_N, values: [32, 64, 128, 256], default: 64}
      - {name: BLOCK_SIZE_K, values: [32, 64, 128, 256]}
      - {name: GROUP_SIZE_M, values: [1, 8, 32], default: 8}
      - {name: num_warps, values: [4, 8]}
      - {name: num_stages, values: [3, 2, 4, 5]}
  search: {maxTrials: 105}
