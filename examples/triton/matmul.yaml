# A Triton matmul over many sizes. It needs a GPU and the extra triton. Afterwards:
#   isotune export triton-matmul --format triton --out tuned
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: triton-matmul
spec:
  workload:
    python:
      inputs: bench.py:make_inputs
      function: matmul.py:matmul
      reference: bench.py:expected
      triton: {kernel: "matmul.py:tiled_matmul"}
  problems:
    dimensions:
      - {name: M, values: [1, 16, 128, 1024]}
      - {name: "N", values: [1024, 4096]}
      - {name: K, values: [1024]}
  space:  # Without this, the space is the three configurations of @triton.autotune.
    parameters:
      - {name: BLOCK_M, values: [16, 32, 64, 128], default: 64}
      - {name: BLOCK_N, values: [32, 64, 128, 256], default: 64}
      - {name: BLOCK_K, values: [32, 64, 128]}
      - {name: GROUP, values: [8, 1]}
      - {name: num_warps, values: [4, 8]}
      - {name: num_stages, values: [3, 2, 4, 5]}
  files:
    bench.py: |
      import torch

      DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

      def make_inputs(seed, M, N, K):
          like = {"device": DEVICE, "dtype": torch.float16}
          return torch.randn(M, K, **like), torch.randn(K, N, **like)

      def expected(a, b):
          return a.float() @ b.float()
