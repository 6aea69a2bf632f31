# Searches recorded timings, so it needs no device and no compiler. The recording is a T4 export
# of ../transpose.yaml over 36 tile sizes, on a virtual machine's CPU.
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: replay
spec:
  workload:
    replay:
      file: transpose.t4.json
  search:
    strategy: model
    maxTrials: 16
    seed: 1
