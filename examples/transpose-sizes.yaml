# One run over twelve sizes, which ends with a table. It needs no GPU.
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata: {name: transpose-sizes}
spec:
  workload:
    kernel:
      language: c
      file: transpose.c
      name: transpose
      arguments:
        - {name: out, dtype: float32, shape: [columns, rows], role: output, expect: matrix.T}
        - {name: matrix, dtype: float32, shape: [rows, columns]}
        - {name: rows, dtype: int32, value: rows}
        - {name: columns, dtype: int32, value: columns}
  problems:
    dimensions:
      - {name: rows, values: [16, 64, 256, 1024]}
      - {name: columns, values: [64, 256, 1024]}
  space:
    parameters:
      - {name: TILE_ROWS, values: [1, 4, 8, 16, 32, 64]}
      - {name: TILE_COLUMNS, values: [4, 8, 16, 32, 64], default: 64}
      - {name: BY_COLUMNS, values: [false, true]}
    constraints: ["rows % TILE_ROWS == 0", "columns % TILE_COLUMNS == 0"]
  search: {maxTrials: 144}
  files:
    transpose.c: |
      void transpose(float* out, const float* matrix, int rows, int columns) {
        for (int top = 0; top < rows; top += TILE_ROWS)
          for (int left = 0; left < columns; left += TILE_COLUMNS)
            for (int a = 0; a < (BY_COLUMNS ? TILE_COLUMNS : TILE_ROWS); a++)
              for (int b = 0; b < (BY_COLUMNS ? TILE_ROWS : TILE_COLUMNS); b++) {
                int row = top + (BY_COLUMNS ? b : a), column = left + (BY_COLUMNS ? a : b);
                out[column * rows + row] = matrix[row * columns + column];
              }
      }
