/* The kernels of tests/support/triton_kernels.py, and of the matmul in examples/triton. Triton adds
 * two parameters to each, and leaves out those that are constexpr. */

#include <stdlib.h>

#include "twins.h"

#define FLOATS(n) ((float *)launch->arguments[n].data)
#define HALVES(n) ((_Float16 *)launch->arguments[n].data)
#define INTEGER(n) (*(int *)launch->arguments[n].data)

/* A made-up time, which is least for four blocks of four warps. */
static void take_time(const struct launch *launch) {
    int blocks = (int)launch->grid[0], warps = (int)launch->block[0] / 32;
    *launch->lasts = 10000 + 3000 * (uint64_t)(abs(blocks - 4) + abs(warps - 4));
}

/* With 16 warps it leaves the last value out, and with 32 it faults. */
enum ending triton_double(const struct launch *launch) {
    if (launch->block[0] == 32 * 32) return OUT_OF_BOUNDS;
    for (int i = 0; i < INTEGER(2) - (launch->block[0] == 16 * 32); i++) FLOATS(1)[i] = 2 * FLOATS(0)[i];
    take_time(launch);
    return FINISHED;
}

enum ending triton_increment(const struct launch *launch) {
    for (int i = 0; i < INTEGER(1); i++) FLOATS(0)[i] += 1;
    take_time(launch);
    return FINISHED;
}

enum ending triton_matmul(const struct launch *launch) {
    int rows = INTEGER(3), columns = INTEGER(4), depth = INTEGER(5);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            float sum = 0;
            for (int k = 0; k < depth; k++) sum += (float)HALVES(0)[i * depth + k] * (float)HALVES(1)[k * columns + j];
            HALVES(2)[i * columns + j] = (_Float16)sum;
        }
    take_time(launch);
    return FINISHED;
}
