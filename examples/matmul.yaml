# `make demo` runs this. With no device named, it takes a GPU in a cluster, and the best device
# present under `isotune run`.
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: matmul
spec:
  workload:
    tvm:
      operator: matmul
      shapes: [[256, 256], [256, 256]]
      dtype: float32
  search:
    maxTrials: 32
  isolation:
    policy: Report  # Strict, the default, would wait while a desktop draws on the GPU.
