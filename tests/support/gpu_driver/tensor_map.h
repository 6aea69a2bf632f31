/* A real tensor map is opaque. The stand-in's holds what it was made from, for twins to read. */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

#define MAX_RANK 5

/* Axes are in the driver's order, the innermost first. */
struct tensor_map {
    uint64_t address, extents[MAX_RANK], strides[MAX_RANK]; /* Strides in bytes, of every axis. */
    uint16_t box[MAX_RANK];
    uint8_t rank, type, swizzle, promotion, fill;
};

/* In bytes, or 0 for a CUtensorMapDataType that is not modelled. */
unsigned element_size(unsigned type);

/* Which of cuda.h's rules for cuTensorMapEncodeTiled it breaks, or NULL. */
const char *tensor_map_fault(const struct tensor_map *map);

#pragma GCC visibility pop
