/* Twins of gpu_cases/features.cu and examples/hopper/matmul.cu. They show what reached the driver:
 * each byte of a struct, each field of a tensor map, and the attributes of a launch. */

#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include "tensor_map.h"
#include "twins.h"

struct scaling {
    int8_t offset;
    uint64_t out;
    struct {
        uint64_t values;
        uint16_t count;
    } in;
    double factor;
};

enum ending scale_by_struct(const struct launch *launch) {
    if (launch->arguments[0].size != sizeof(struct scaling)) return NOT_COVERED;
    const struct scaling *given = launch->arguments[0].data;
    struct span out = launch->follow(given->out), in = launch->follow(given->in.values);
    if (out.size / 4 < given->in.count || in.size / 4 < given->in.count) return OUT_OF_BOUNDS;
    for (size_t i = 0; i < given->in.count; i++)
        ((float *)out.data)[i] = (float)(given->factor * ((float *)in.data)[i] + given->offset);
    return FINISHED;
}

enum ending cluster_ranks(const struct launch *launch) {
    if (launch->arguments[0].size / 4 < (size_t)launch->grid[0] * launch->grid[1]) return OUT_OF_BOUNDS;
    unsigned *out = launch->arguments[0].data, wide = launch->cluster[0] ?: 1, high = launch->cluster[1] ?: 1;
    for (unsigned y = 0; y < launch->grid[1]; y++)
        for (unsigned x = 0; x < launch->grid[0]; x++) *out++ = y % high * wide + x % wide;
    return FINISHED;
}

/* A barrier across the grid traps unless the launch is cooperative. */
enum ending rotate_grid(const struct launch *launch) {
    size_t blocks = launch->grid[0];
    if (!launch->cooperative) return TRAPPED;
    if (launch->arguments[0].size / 4 < blocks) return OUT_OF_BOUNDS;
    for (size_t i = 0; i < blocks; i++) ((int *)launch->arguments[0].data)[i] = (int)((i + 1) % blocks);
    return FINISHED;
}

/* NULL beyond the tensor's edge. */
static const void *element(const struct launch *launch, const struct tensor_map *map, size_t row,
                           size_t column) {
    if (column >= map->extents[0] || row >= map->extents[1]) return NULL;
    return launch->follow(map->address + row * map->strides[1] + column * map->strides[0]).data;
}

enum ending copy_box(const struct launch *launch) {
    const struct tensor_map *map = launch->arguments[1].data;
    if (map->rank != 2 || map->type != CU_TENSOR_MAP_DATA_TYPE_FLOAT32 || map->swizzle || map->fill)
        return NOT_COVERED;
    if (launch->arguments[0].size / 4 < (size_t)map->box[0] * map->box[1]) return OUT_OF_BOUNDS;
    float *out = launch->arguments[0].data;
    for (size_t row = 0; row < map->box[1]; row++)
        for (size_t column = 0; column < map->box[0]; column++) {
            const float *found = element(launch, map, row + 2, column + 4);
            *out++ = found ? *found : 0;
        }
    return FINISHED;
}

static float *widened(const struct launch *launch, const struct tensor_map *map) {
    float *copy = malloc(map->extents[0] * map->extents[1] * sizeof *copy), *next = copy;
    for (size_t row = 0; row < map->extents[1]; row++) {
        const _Float16 *values = element(launch, map, row, 0);
        for (size_t k = 0; k < map->extents[0]; k++) *next++ = (float)values[k];
    }
    return copy;
}

static bool suits_wgmma(const struct tensor_map *map) {
    return map->rank == 2 && map->type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && map->box[0] == 64 &&
           map->swizzle == CU_TENSOR_MAP_SWIZZLE_128B;
}

/* Each block makes one tile, as large as the two boxes are high. */
enum ending hopper_matmul(const struct launch *launch) {
    const struct tensor_map *a = launch->arguments[1].data, *b = launch->arguments[2].data;
    if (!suits_wgmma(a) || !suits_wgmma(b) || a->extents[0] != b->extents[0]) return NOT_COVERED;
    size_t rows = a->box[1] * launch->grid[1], columns = b->box[1] * launch->grid[0];
    size_t depth = a->extents[0], width = b->extents[1];
    if (rows > a->extents[1] || columns > width || launch->arguments[0].size / 4 < rows * width)
        return OUT_OF_BOUNDS;
    float *left = widened(launch, a), *right = widened(launch, b), *out = launch->arguments[0].data;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++) {
            float sum = 0;
            for (size_t k = 0; k < depth; k++) sum += left[i * depth + k] * right[j * depth + k];
            out[i * width + j] = sum;
        }
    free(left);
    free(right);
    return FINISHED;
}
