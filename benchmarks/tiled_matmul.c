/* out = left * right, for square matrices whose side is a multiple of every tile's. */
void matmul(float *__restrict out, const float *__restrict left, const float *__restrict right) {
  for (int n = 0; n < SIZE * SIZE; n++) out[n] = 0;
  for (int top = 0; top < SIZE; top += TILE_I)
    for (int start = 0; start < SIZE; start += TILE_K)
      for (int edge = 0; edge < SIZE; edge += TILE_J)
        for (int i = top; i < top + TILE_I; i++)
          for (int k = start; k < start + TILE_K; k++)
            for (int j = edge; j < edge + TILE_J; j++)
              out[i * SIZE + j] += left[i * SIZE + k] * right[k * SIZE + j];
}
