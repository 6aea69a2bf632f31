// out = left * right. A block of 8 by 8 threads makes one tile, from slices in shared memory.
extern "C" __global__ void matmul(float *out, const float *left, const float *right) {
  __shared__ float rows[TILE_I][TILE_K], columns[TILE_K][TILE_J];
  float sums[TILE_I / 8][TILE_J / 8] = {};
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * TILE_I, edge = blockIdx.x * TILE_J;
  for (int start = 0; start < SIZE; start += TILE_K) {
    for (int n = 8 * y + x; n < TILE_I * TILE_K; n += 64)
      rows[n / TILE_K][n % TILE_K] = left[(top + n / TILE_K) * SIZE + start + n % TILE_K];
    for (int n = 8 * y + x; n < TILE_K * TILE_J; n += 64)
      columns[n / TILE_J][n % TILE_J] = right[(start + n / TILE_J) * SIZE + edge + n % TILE_J];
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < TILE_K; k++)
      for (int i = 0; i < TILE_I / 8; i++)
        for (int j = 0; j < TILE_J / 8; j++) sums[i][j] += rows[8 * i + y][k] * columns[k][8 * j + x];
    __syncthreads();
  }
  for (int i = 0; i < TILE_I / 8; i++)
    for (int j = 0; j < TILE_J / 8; j++) out[(top + 8 * i + y) * SIZE + edge + 8 * j + x] = sums[i][j];
}
