# With no space, a run is a plain benchmark: one candidate, checked, then timed with an interval.
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: benchmark
spec:
  workload:
    kernel:
      language: c
      file: running_sum.c
      name: running_sum
      arguments:
        - {name: sums, dtype: int32, shape: [1000000], role: output, expect: "np.cumsum(xs)"}
        - {name: xs, dtype: int32, shape: [1000000], fill: "rng.integers(0, 100, 1000000)"}
        - {name: count, dtype: int32, value: 1000000}
  files:
    running_sum.c: |
      void running_sum(int* sums, const int* xs, int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sums[i] = sum += xs[i];
      }
