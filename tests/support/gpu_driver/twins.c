#include "twins.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FLOATS(n) ((float *)launch->arguments[n].data)
#define WORDS(n) ((uint32_t *)launch->arguments[n].data)
#define SCALAR(type, n) (*(type *)launch->arguments[n].data)
#define LENGTH(n) (launch->arguments[n].size / 4)

/* The kernels of device_contract/kernels.cu. These follow the launch's geometry as the originals
 * do, so a wrong grid gives a wrong answer or a fault. */

static bool fits_threads(const struct launch *launch, int arguments, size_t *threads) {
    *threads = (size_t)launch->grid[0] * launch->block[0];
    for (int n = 0; n < arguments; n++)
        if (LENGTH(n) < *threads) return false;
    return true;
}

static enum ending subtract(const struct launch *launch) {
    size_t threads;
    if (!fits_threads(launch, 3, &threads)) return OUT_OF_BOUNDS;
    for (size_t i = 0; i < threads; i++) FLOATS(2)[i] = FLOATS(0)[i] - FLOATS(1)[i];
    return FINISHED;
}

static enum ending increment(const struct launch *launch) {
    size_t threads;
    if (!fits_threads(launch, 1, &threads)) return OUT_OF_BOUNDS;
    for (size_t i = 0; i < threads; i++) FLOATS(0)[i] += 1;
    return FINISHED;
}

static enum ending gather(const struct launch *launch) {
    if (LENGTH(0) < 9) return OUT_OF_BOUNDS;
    for (int n = 1; n <= 9; n++) WORDS(0)[n - 1] = WORDS(n)[0];
    return FINISHED;
}

static enum ending geometry(const struct launch *launch) {
    if (LENGTH(0) < 6) return OUT_OF_BOUNDS;
    memcpy(WORDS(0), launch->grid, sizeof launch->grid);
    memcpy(WORDS(0) + 3, launch->block, sizeof launch->block);
    return FINISHED;
}

static enum ending reverse(const struct launch *launch) {
    size_t count = WORDS(1)[0];
    if (LENGTH(0) < count || launch->shared / 4 < count) return OUT_OF_BOUNDS;
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t kept = WORDS(0)[i];
        WORDS(0)[i] = WORDS(0)[count - 1 - i];
        WORDS(0)[count - 1 - i] = kept;
    }
    return FINISHED;
}

static enum ending churn(const struct launch *launch) {
    uint32_t value = 1;
    for (uint32_t step = WORDS(0)[0]; step; step--) value = (value ^ value >> 7) * 2654435761u + 1;
    WORDS(0)[0] = value;
    return FINISHED;
}

static enum ending stray(const struct launch *launch) {
    (void)launch;
    return OUT_OF_BOUNDS;
}

static enum ending scalars(const struct launch *launch) {
    if (LENGTH(0) < 10) return OUT_OF_BOUNDS;
    double *out = launch->arguments[0].data;
    out[0] = SCALAR(int8_t, 1);
    out[1] = SCALAR(float, 2);
    out[2] = (double)SCALAR(int64_t, 3);
    out[3] = SCALAR(double, 4);
    out[4] = SCALAR(uint16_t, 5);
    return FINISHED;
}

/* Kernels of the kernel workload's tests and examples, one thread for each element. */

static size_t covered(const struct launch *launch, int count) {
    size_t threads = (size_t)launch->grid[0] * launch->block[0];
    return count < 0 ? 0 : threads < (size_t)count ? threads : (size_t)count;
}

static enum ending saxpy(const struct launch *launch) {
    size_t count = covered(launch, SCALAR(int, 4));
    if (LENGTH(0) < count || LENGTH(1) < count || LENGTH(2) < count) return OUT_OF_BOUNDS;
    float alpha = SCALAR(float, 3), *out = FLOATS(0), *xs = FLOATS(1), *ys = FLOATS(2);
    for (size_t i = 0; i < count; i++) out[i] = alpha * xs[i] + ys[i];
    return FINISHED;
}

/* out[i] = xs[i] * weights[i % 4], through a float of dynamic shared memory for each element. */
static enum ending weigh(const struct launch *launch) {
    size_t count = covered(launch, SCALAR(int, 2));
    if (launch->variable.size < 4 * sizeof(float)) return NOT_COVERED;
    if (LENGTH(0) < count || LENGTH(1) < count || launch->shared / 4 < count) return OUT_OF_BOUNDS;
    const float *weights = launch->variable.data;
    for (size_t i = 0; i < count; i++) FLOATS(0)[i] = FLOATS(1)[i] * weights[i % 4];
    return FINISHED;
}

/* benchmarks/tiled_matmul.cu, whose size is not among its arguments. */
static enum ending matmul(const struct launch *launch);

static enum ending tiled_matmul(const struct launch *launch) {
    struct launch reordered = *launch;
    for (int n = 0; n < 3; n++) reordered.arguments[n] = launch->arguments[(n + 1) % 3];
    return matmul(&reordered);
}

/* The kernels of tests/support/gpu_cases. */

static uint64_t time_on_core(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void spin(uint64_t microseconds) {
    for (uint64_t end = time_on_core() + 1000 * microseconds; time_on_core() < end;) {}
}

static enum ending dawdle(const struct launch *launch) {
    spin((uint64_t)SCALAR(int, 1));
    return increment(launch);
}

/* Only the GPU's clock moves, by more the lower the GPU is clocked. */
static enum ending linger(const struct launch *launch) {
    const struct conditions *now = &launch->gpu->conditions;
    *launch->lasts = (uint64_t)SCALAR(int, 1) * now->top_clock / now->clock;
    return increment(launch);
}

static enum ending isotune_spin(const struct launch *launch) {
    spin(SCALAR(uint64_t, 1) / 1000);
    return FINISHED;
}

static enum ending unruly(const struct launch *launch) {
    enum { SLOW, BROKEN, FAULT, LATE_FAULT, HANG, IDLE, HALF, A_NAN, MEDDLE, OVERRUN, REMEMBER, TRAP = 20 };
    static float remembered[1024];
    int fault = SCALAR(int, 2);
    size_t count = (size_t)launch->grid[0] * launch->block[0];
    if (count > sizeof remembered / sizeof *remembered) return NOT_COVERED;
    if (LENGTH(0) < count + (fault == OVERRUN) || LENGTH(1) < count) return OUT_OF_BOUNDS;
    if (fault == FAULT || (fault == LATE_FAULT && launch->earlier == 2)) return OUT_OF_BOUNDS;
    if (fault == TRAP) return TRAPPED;
    while (fault == HANG) pause();
    spin(fault == SLOW ? 400 : 100);
    for (size_t i = 0; i < (fault == IDLE ? 0 : fault == HALF ? count / 2 : count); i++) {
        if (fault != REMEMBER || !launch->earlier) remembered[i] = -FLOATS(1)[i];
        FLOATS(0)[i] = remembered[i];
    }
    if (fault == A_NAN) FLOATS(0)[0] = NAN;
    if (fault == MEDDLE) FLOATS(1)[0] += 1;
    if (fault == OVERRUN) FLOATS(0)[count] = 1;
    return FINISHED;
}

/* TVM's kernels. Every schedule of an operator computes the same thing under the same names, so
 * these ignore the geometry, and read shapes and types off the sizes of the buffers. They show
 * that the right buffers reach each launch in order; only PoCL or a GPU can judge a schedule. */

/* They learn their sizes from their buffers, which in a run end with the runner's GUARD_ZONE. A
 * buffer without one must be no larger than that, or a power of two. */
static size_t without_zone(struct span span) {
    const size_t zone = 16 * 1024;
    bool has_zone = span.size > zone && (span.size == 2 * zone || span.size & (span.size - 1));
    return has_zone ? span.size - zone : span.size;
}

#undef LENGTH
#define LENGTH(n) (without_zone(launch->arguments[n]) / 4)

static float load(struct span span, size_t width, size_t i) {
    return width == 4 ? ((float *)span.data)[i] : (float)((_Float16 *)span.data)[i];
}

static void store(struct span span, size_t width, size_t i, float value) {
    if (width == 4)
        ((float *)span.data)[i] = value;
    else
        ((_Float16 *)span.data)[i] = (_Float16)value;
}

/* Twice a square is never a square, so the size of a square matrix gives its type away. */
static size_t side_of(struct span matrix, size_t *width) {
    matrix.size = without_zone(matrix);
    for (*width = 4; *width >= 2; *width /= 2) {
        size_t side = (size_t)llround(sqrt((double)matrix.size / (double)*width));
        if (side * side * *width == matrix.size) return side;
    }
    return 0;
}

static enum ending matmul(const struct launch *launch) {
    struct span a = launch->arguments[0], b = launch->arguments[1], out = launch->arguments[2];
    size_t width, out_width, side = side_of(a, &width);
    if (!side || b.size != a.size || side_of(out, &out_width) != side) return NOT_COVERED;
    float *right = malloc((side + 1) * side * sizeof *right), *row = right + side * side;
    for (size_t i = 0; i < side * side; i++) right[i] = load(b, width, i);
    for (size_t i = 0; i < side; i++) {
        memset(row, 0, side * sizeof *row);
        for (size_t k = 0; k < side; k++) {
            float left = load(a, width, i * side + k);
            for (size_t j = 0; j < side; j++) row[j] += left * right[k * side + j];
        }
        for (size_t j = 0; j < side; j++) store(out, out_width, i * side + j, row[j]);
    }
    free(right);
    return FINISHED;
}

/* The second launch of an untuned float16 matmul, which rounds the float32 sums. */
static enum ending matmul_narrow(const struct launch *launch) {
    if (without_zone(launch->arguments[0]) != 2 * LENGTH(1)) return NOT_COVERED;
    for (size_t i = 0; i < LENGTH(1); i++) store(launch->arguments[0], 2, i, FLOATS(1)[i]);
    return FINISHED;
}

/* The untuned float32 softmax along the last axis. 0 unless the sizes suit that. */
static size_t row_length(const struct launch *launch, int matrix, int per_row) {
    size_t rows = LENGTH(per_row);
    return rows && LENGTH(matrix) % rows == 0 ? LENGTH(matrix) / rows : 0;
}

static enum ending softmax_peak(const struct launch *launch) {
    size_t length = row_length(launch, 0, 1);
    if (!length) return NOT_COVERED;
    for (size_t i = 0; i < LENGTH(0); i++)
        FLOATS(1)[i / length] = fmaxf(i % length ? FLOATS(1)[i / length] : -INFINITY, FLOATS(0)[i]);
    return FINISHED;
}

static enum ending softmax_power(const struct launch *launch) {
    size_t length = row_length(launch, 0, 1);
    if (!length || LENGTH(2) != LENGTH(0)) return NOT_COVERED;
    for (size_t i = 0; i < LENGTH(0); i++)
        FLOATS(2)[i] = expf(FLOATS(0)[i] - FLOATS(1)[i / length]);
    return FINISHED;
}

static enum ending softmax_sum(const struct launch *launch) {
    size_t length = row_length(launch, 1, 0);
    if (!length) return NOT_COVERED;
    for (size_t i = 0; i < LENGTH(1); i++)
        FLOATS(0)[i / length] = (i % length ? FLOATS(0)[i / length] : 0) + FLOATS(1)[i];
    return FINISHED;
}

static enum ending softmax_divide(const struct launch *launch) {
    size_t length = row_length(launch, 2, 1);
    if (!length || LENGTH(0) != LENGTH(2)) return NOT_COVERED;
    for (size_t i = 0; i < LENGTH(0); i++) FLOATS(0)[i] = FLOATS(2)[i] / FLOATS(1)[i / length];
    return FINISHED;
}

static const struct twin twins[] = {
    {"subtract", 3, subtract, 0, NULL},
    {"increment", 1, increment, 0, NULL},
    {"increment_bounded", 1, increment, 0, NULL},
    {"gather", 10, gather, 0, NULL},
    {"geometry", 1, geometry, 0, NULL},
    {"reverse", 2, reverse, 0, NULL},
    {"churn", 1, churn, 0, NULL},
    {"stray", 1, stray, 0, NULL},
    {"scalars", 6, scalars, 0x3e, NULL},
    {"saxpy", 5, saxpy, 0x18, NULL},
    {"weigh", 3, weigh, 0x4, "weights"},
    {"dawdle", 2, dawdle, 0x2, NULL},
    {"linger", 2, linger, 0x2, NULL},
    {"scale_by_struct", 1, scale_by_struct, 0x1, NULL},
    {"cluster_ranks", 1, cluster_ranks, 0, NULL},
    {"rotate_grid", 2, rotate_grid, 0, NULL},
    {"copy_box", 2, copy_box, 0x2, NULL},
    {"hopper_matmul", 3, hopper_matmul, 0x6, NULL},
    {"double_kernel", 5, triton_double, 0x1c, NULL},
    {"increment_kernel", 4, triton_increment, 0xe, NULL},
    {"tiled_matmul", 8, triton_matmul, 0xf8, NULL},
    {"isotune_spin", 2, isotune_spin, 0x2, NULL},
    {"unruly", 3, unruly, 0x4, NULL},
    {"isotune_hold", 2, isotune_hold, 0x2, NULL},
    {"isotune_gap", 2, isotune_gap, 0x2, NULL},
    {"isotune_reference", 2, isotune_reference, 0x2, NULL},
    {"matmul", 3, tiled_matmul, 0, NULL},
    {"matmul_kernel", 3, matmul, 0, NULL},
    {"matmul_kernel_1", 2, matmul_narrow, 0, NULL},
    {"softmax_kernel", 2, softmax_peak, 0, NULL},
    {"softmax_kernel_1", 3, softmax_power, 0, NULL},
    {"softmax_kernel_2", 2, softmax_sum, 0, NULL},
    {"softmax_kernel_3", 3, softmax_divide, 0, NULL},
};

/* A C++ name such as _Z5saxpyPf holds the plain one after its length. All overloads and instances
 * of a template share a twin. */
const struct twin *find_twin(const char *name) {
    size_t length = strlen(name);
    if (!strncmp(name, "_Z", 2)) length = strtoul(name + 2, (char **)&name, 10);
    for (size_t i = 0; i < sizeof twins / sizeof *twins; i++)
        if (strlen(twins[i].name) == length && !strncmp(twins[i].name, name, length))
            return &twins[i];
    return NULL;
}
