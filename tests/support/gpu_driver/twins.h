/* Host functions that do what the GPU kernels of the same names would. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cubin.h"
#include "state.h"

#pragma GCC visibility push(hidden)

struct launch {
    unsigned grid[3], block[3], shared;
    unsigned cluster[3]; /* All 0 unless the launch gave one. */
    bool cooperative;
    struct span {
        void *data;
        size_t size; /* To the end of its allocation. */
    } arguments[MAX_PARAMETERS];
    uint64_t scalars[MAX_PARAMETERS]; /* The first bytes of each parameter. */
    _Alignas(16) char by_value[4096]; /* The span of what is no pointer leads here. */
    struct span variable;             /* The one that the twin names; empty if never asked for. */
    unsigned earlier;                 /* Launches of this kernel since its module was loaded. */
    const struct gpu *gpu;
    const struct context_record *record;
    struct span (*follow)(uint64_t pointer); /* For a pointer within a parameter. */
    uint64_t *lasts; /* Set to nanoseconds, it replaces the twin's own time on the GPU's clock. */
};

enum ending {
    FINISHED,
    HOLDING,       /* It holds the stream until the first word of its first argument is set. */
    OUT_OF_BOUNDS, /* The kernel would have touched memory that is not its own. */
    TRAPPED,
    NOT_COVERED,   /* The twin can't say what the kernel would do with buffers of these sizes. */
};

struct twin {
    const char *name;
    unsigned parameter_count;
    enum ending (*run)(const struct launch *);
    uint64_t scalars;     /* Bit n is set if parameter n is no pointer. */
    const char *variable; /* A variable of the module that it reads. */
};

/* Of the runner's instruments.ptx. */
enum ending isotune_hold(const struct launch *), isotune_gap(const struct launch *),
    isotune_reference(const struct launch *);

/* Of hopper_twins.c. */
enum ending scale_by_struct(const struct launch *), cluster_ranks(const struct launch *),
    rotate_grid(const struct launch *), copy_box(const struct launch *),
    hopper_matmul(const struct launch *);

/* Of triton_twins.c. */
enum ending triton_double(const struct launch *), triton_increment(const struct launch *),
    triton_matmul(const struct launch *);

const struct twin *find_twin(const char *name);

#pragma GCC visibility pop
