// out = left * transpose(right), for square float16 matrices, summed in float32.
//
// A block makes one tile of TILE_M by TILE_N. TMA fills a ring of STAGES buffers in shared memory
// with slices that are 64 deep, and each warpgroup of 128 threads multiplies 64 rows with wgmma.

#include <cuda.h>

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error wgmma needs a Hopper GPU, such as an H100: sm_90a
#endif

constexpr int DEPTH = 64, ROW_BYTES = 2 * DEPTH, SLICES = SIZE / DEPTH;
constexpr int LEFT_BYTES = TILE_M * ROW_BYTES, STAGE_BYTES = (TILE_M + TILE_N) * ROW_BYTES;

__device__ void load_box(unsigned to, const CUtensorMap &map, int row, int column, unsigned barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];"
      :: "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__device__ void wait_for(unsigned barrier, int phase) {
  for (int done = 0; !done;)
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
        : "=r"(done) : "r"(barrier), "r"(phase) : "memory");
}

// Tells wgmma of a matrix in shared memory whose rows are swizzled over 128 bytes, as TMA leaves
// them. Its fields are the address, an unused offset, the bytes in 8 rows, and the swizzle.
__device__ unsigned long long describe(unsigned address) {
  return (address & 0x3ffff) >> 4 | 1ull << 16 | (8ull * ROW_BYTES >> 4) << 32 | 1ull << 62;
}

// sums += left * transpose(right), for 64 by 16 of each.
__device__ __forceinline__ void multiply(float (&sums)[32], unsigned left, unsigned right) {
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
      " %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
      : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)
      : "l"(describe(left)), "l"(describe(right)));
}

// Keeps the compiler from moving any use of the sums across this point while wgmma has them.
__device__ __forceinline__ void pin(float (&sums)[TILE_N / 64][32]) {
#pragma unroll
  for (int i = 0; i < TILE_N / 2; i++) asm volatile("" : "+f"(sums[i / 32][i % 32]) :: "memory");
}

extern "C" __global__ void __launch_bounds__(2 * TILE_M) hopper_matmul(
    float *out, const __grid_constant__ CUtensorMap left, const __grid_constant__ CUtensorMap right) {
  extern __shared__ char memory[];
  // The swizzle repeats every 1,024 bytes.
  const unsigned stages = ((unsigned)__cvta_generic_to_shared(memory) + 1023) & ~1023u;
  const unsigned barriers = stages + STAGES * STAGE_BYTES;
  const int top = blockIdx.y * TILE_M, edge = blockIdx.x * TILE_N, warpgroup = threadIdx.x / 128;

  auto fetch = [&](int slice) {
    const unsigned stage = stages + slice % STAGES * STAGE_BYTES, barrier = barriers + slice % STAGES * 8;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(barrier), "r"(STAGE_BYTES) : "memory");
    load_box(stage, left, top, slice * DEPTH, barrier);
    load_box(stage + LEFT_BYTES, right, edge, slice * DEPTH, barrier);
  };

  if (threadIdx.x == 0) {
    for (int stage = 0; stage < STAGES; stage++)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(barriers + 8 * stage) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    for (int slice = 0; slice < STAGES && slice < SLICES; slice++) fetch(slice);
  }
  __syncthreads();

  float sums[TILE_N / 64][32] = {};
#pragma unroll 1
  for (int slice = 0; slice < SLICES; slice++) {
    const unsigned stage = stages + slice % STAGES * STAGE_BYTES;
    wait_for(barriers + slice % STAGES * 8, slice / STAGES % 2);
    __syncwarp();
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < ROW_BYTES; k += 32)
#pragma unroll
      for (int part = 0; part < TILE_N / 64; part++)
        multiply(sums[part], stage + warpgroup * 64 * ROW_BYTES + k,
                 stage + LEFT_BYTES + part * 64 * ROW_BYTES + k);
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
    __syncthreads();  // Every warpgroup is done with this stage, so it can be filled again.
    if (threadIdx.x == 0 && slice + STAGES < SLICES) fetch(slice + STAGES);
  }

  // A warp has 16 rows. Each thread has pairs of columns, in two rows that are 8 apart.
  const int row = top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = edge + threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < TILE_N / 2; i += 2) {
    float *pair = out + (size_t)(row + i / 2 % 2 * 8) * SIZE + column + i / 4 * 8;
    *(float2 *)pair = {sums[i / 32][i % 32], sums[i / 32][i % 32 + 1]};
  }
}
