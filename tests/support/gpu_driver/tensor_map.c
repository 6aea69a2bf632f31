#include "tensor_map.h"

#include <cuda.h>

_Static_assert(sizeof(struct tensor_map) <= sizeof(CUtensorMap), "it must fit");

unsigned element_size(unsigned type) {
    switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
    default: return 0;
    }
}

const char *tensor_map_fault(const struct tensor_map *map) {
    unsigned inner = map->box[0] * element_size(map->type);
    if (!element_size(map->type)) return "its type is not modelled";
    if (map->address % 16) return "its address is not aligned";
    for (int axis = 0; axis < map->rank; axis++) {
        if (!map->extents[axis] || map->extents[axis] > 1ull << 32) return "an extent is out of range";
        if (!map->box[axis] || map->box[axis] > 256) return "its box is out of range";
        if (axis && (map->strides[axis] % 16 || map->strides[axis] >> 40))
            return "a stride is no multiple of 16";
    }
    if (inner % 16) return "its box's rows are no multiple of 16 bytes";
    if (map->swizzle > CU_TENSOR_MAP_SWIZZLE_128B) return "its swizzle is not modelled";
    if (map->swizzle && inner > 16u << map->swizzle) return "its box is wider than its swizzle";
    if (map->promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B) return "its promotion is unknown";
    if (map->fill && map->type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16) return "integers have no NaN";
    return NULL;
}
