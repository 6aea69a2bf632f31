/* The mapped file that all processes share. state.py mirrors this layout.
 *
 * Counters change atomically, and a context's record has one writer, so no mutex can be left
 * held by a killed process. A context is live while its record's first byte is locked: the
 * kernel lets go however the holder dies, and other PID namespaces can see that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define MAX_GPUS 8
#define MAX_CONTEXTS 1024
#define MAX_STRANGERS 8

/* What the host's number for a process exceeds its own by. Linux has no PID this large. */
#define HOST_PID_OFFSET 5000000

struct context_record {
    uint64_t pid, memory, launches;
    char host[72];
    uint64_t thread, held_launches, flushes;
    uint64_t active_at; /* On `now`'s clock, when its last kernel ended; RUNNING during one. */
};

#define RUNNING UINT64_MAX

enum process_kind { COMPUTE, GRAPHICS, MPS };

/* A user of the GPU that is no real process. state.py says what the fields mean. */
struct stranger {
    uint32_t pid, kind, elsewhere, utilization;
    uint64_t memory, gap;
    char name[64];
};

struct conditions {
    uint64_t reserved, idle_memory, context_memory, clock_reasons, lag, own_gap, tick, stall;
    uint32_t utilization, clock, application_clock, top_clock, temperature, power, virtualization;
    uint32_t exclusive, mps;
    int32_t mig;
    uint32_t stranger_count;
    struct stranger strangers[MAX_STRANGERS];
};

struct quirks {
    uint32_t lists_everyone, host_pids_in_lists, host_pids_in_samples, thread_ids;
    uint32_t zero_memory, no_memory, garbled_name, wide_entries;
    char unsupported[1024], missing[1024]; /* Names between commas, or a star. */
};

struct gpu {
    char uuid[48], model[96];
    uint32_t major, minor, multiprocessors, shared_memory;
    uint64_t memory;
    struct conditions conditions;
    _Atomic uint64_t initializations, refusals;
    char last_refusal[256];
    _Atomic uint64_t context_count;
    struct context_record contexts[MAX_CONTEXTS];
};

struct state {
    char driver_version[32];
    uint32_t cuda_version, gpu_count;
    struct quirks quirks;
    struct gpu gpus[MAX_GPUS];
};

struct gpu_list {
    int count;
    struct gpu *at[MAX_GPUS];
};

/* Maps the file that STANDIN_GPU_STATE names, once. NULL if there is none. */
struct state *shared_state(void);

/* What the container toolkit would expose, given NVIDIA_VISIBLE_DEVICES. */
struct gpu_list container_gpus(void);

/* What CUDA_VISIBLE_DEVICES leaves of those. NVML pays it no heed. */
struct gpu_list cuda_gpus(void);

struct context_record *open_record(struct gpu *gpu);
void close_record(struct context_record *record);
bool is_live(const struct context_record *record);

#define EACH_CONTEXT(record, gpu)                                                                    \
    for (const struct context_record *record = (gpu)->contexts;                                      \
         record < (gpu)->contexts + MAX_CONTEXTS && record < (gpu)->contexts + (gpu)->context_count; \
         record++)

#define EACH_STRANGER(stranger, gpu)                                    \
    for (const struct stranger *stranger = (gpu)->conditions.strangers; \
         stranger < (gpu)->conditions.strangers + (gpu)->conditions.stranger_count; stranger++)

/* By everyone, without what the driver reserves. */
uint64_t memory_used(const struct gpu *gpu);

/* Nanoseconds since 1970, which all containers agree on. */
uint64_t now(void);

#pragma GCC visibility pop
