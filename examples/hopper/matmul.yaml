# A float16 matmul for an H100 or H200, with TMA and wgmma. To check it without a GPU:
#   isotune validate examples/hopper/matmul.yaml --build --arch sm_90
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: hopper-matmul
spec:
  workload:
    kernel:
      language: cuda
      file: matmul.cu
      name: hopper_matmul
      grid: ["SIZE // TILE_N", "SIZE // TILE_M"]
      block: ["2 * TILE_M"]
      # Each stage has two tiles and a barrier, after up to 1,024 bytes that align the first tile.
      sharedMemory: "1024 + STAGES * (128 * (TILE_M + TILE_N) + 8)"
      arguments:
        - {name: out, dtype: float32, shape: [SIZE, SIZE], role: output, expect: "left @ right.T"}
        - {name: left_map, tensorMap: {of: left, box: [TILE_M, 64], swizzle: 128}}
        - {name: right_map, tensorMap: {of: right, box: [TILE_N, 64], swizzle: 128}}
        - {name: left, dtype: float16, shape: [SIZE, SIZE], pass: false}
        - {name: right, dtype: float16, shape: [SIZE, SIZE], pass: false}
  space:
    parameters:
      - {name: SIZE, values: [2048]}
      - {name: TILE_M, values: [64, 128]}
      - {name: TILE_N, values: [64, 128, 256]}
      - {name: STAGES, min: 2, max: 6}
    constraints:
      - "1024 + STAGES * (128 * (TILE_M + TILE_N) + 8) <= MAX_SHARED_MEMORY"
  metrics:
    - {name: teraflops, expression: "2 * SIZE ** 3 / time / 1e12"}
