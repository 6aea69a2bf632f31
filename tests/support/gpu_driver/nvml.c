/* The part of libnvidia-ml.so.1 that isotune calls. state.py describes what can be set. */

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "state.h"

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    FUNCTION_NOT_FOUND = 13,
    ARGUMENT_VERSION_MISMATCH = 25,
};

enum { KEPT_SAMPLES = 72, ENERGY_PERIOD_MS = 20 };

struct memory {
    unsigned long long total, free, used;
};

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct sample {
    unsigned pid;
    unsigned long long microseconds;
    unsigned sm, memory, encoder, decoder;
};

struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

static int users;
static struct gpu_list gpus;

static bool among(const char *names, const char *call) {
    char entry[128];
    snprintf(entry, sizeof entry, ",%s,", call);
    return strchr(names, '*') || strstr(names, entry);
}

static int check_call(const char *call) {
    if (!users) return UNINITIALIZED;
    if (among(shared_state()->quirks.missing, call)) return FUNCTION_NOT_FOUND;
    return among(shared_state()->quirks.unsupported, call) ? NOT_SUPPORTED : SUCCESS;
}

static int check_handle(const struct gpu *handle) {
    if (!users) return UNINITIALIZED;
    for (int i = 0; i < gpus.count; i++)
        if (gpus.at[i] == handle) return SUCCESS;
    return INVALID_ARGUMENT;
}

#define CHECK(handle)                                                \
    do {                                                             \
        int failure = check_handle(handle) ?: check_call(__func__);  \
        if (failure) return failure;                                 \
    } while (0)

static int give(char *buffer, unsigned length, const char *text) {
    return (unsigned)snprintf(buffer, length, "%s", text) < length ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    if (!shared_state()) return DRIVER_NOT_LOADED;
    gpus = container_gpus();
    users++;
    return SUCCESS;
}

int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }

int nvmlShutdown(void) {
    if (!users) return UNINITIALIZED;
    users--;
    return SUCCESS;
}

int nvmlSystemGetDriverVersion(char *version, unsigned length) {
    return check_call(__func__) ?: give(version, length, shared_state()->driver_version);
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    if (!users) return UNINITIALIZED;
    *count = (unsigned)gpus.count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **handle) {
    if (!users) return UNINITIALIZED;
    if (index >= (unsigned)gpus.count) return INVALID_ARGUMENT;
    *handle = gpus.at[index];
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct gpu **handle) {
    if (!users) return UNINITIALIZED;
    for (int i = 0; i < gpus.count; i++) {
        if (strcmp(gpus.at[i]->uuid, uuid)) continue;
        *handle = gpus.at[i];
        return SUCCESS;
    }
    return NOT_FOUND;
}

int nvmlDeviceGetName(struct gpu *handle, char *name, unsigned length) {
    CHECK(handle);
    return give(name, length, shared_state()->quirks.garbled_name ? "\xf8\x95\xa0\x81" : handle->model);
}

int nvmlDeviceGetUUID(struct gpu *handle, char *uuid, unsigned length) {
    return check_handle(handle) ?: give(uuid, length, handle->uuid);
}

/* Memory. The first version counts what the driver reserves as used. */

int nvmlDeviceGetMemoryInfo(struct gpu *handle, struct memory *memory) {
    CHECK(handle);
    uint64_t used = memory_used(handle) + handle->conditions.reserved;
    *memory = (struct memory){handle->memory, handle->memory - used, used};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(struct gpu *handle, struct memory_v2 *memory) {
    CHECK(handle);
    if (memory->version != (sizeof *memory | 2 << 24)) return ARGUMENT_VERSION_MISMATCH;
    memory->total = handle->memory;
    memory->reserved = handle->conditions.reserved;
    memory->used = memory_used(handle);
    memory->free = memory->total - memory->reserved - memory->used;
    return SUCCESS;
}

/* Processes */

static bool in_this_container(const struct context_record *record) {
    char host[sizeof record->host] = {0};
    gethostname(host, sizeof host - 1);
    return !strcmp(record->host, host);
}

static void add_process(uint64_t pid, uint64_t memory, unsigned room, unsigned *count,
                        struct process *processes) {
    const struct quirks *quirks = &shared_state()->quirks;
    if (quirks->zero_memory) memory = 0;
    if (quirks->no_memory) memory = UINT64_MAX;
    size_t stride = sizeof *processes + (quirks->wide_entries ? 8 : 0);
    if (*count < room) {
        struct process *entry = memset((char *)processes + *count * stride, 0, stride);
        *entry = (struct process){(unsigned)pid, memory, -1u, -1u};
    }
    ++*count;
}

static int list(const struct gpu *gpu, enum process_kind kind, unsigned *count,
                struct process *processes) {
    const struct quirks *quirks = &shared_state()->quirks;
    unsigned room = *count;
    *count = 0;
    EACH_CONTEXT(record, gpu) {
        bool here = in_this_container(record);
        if (kind != COMPUTE || !(here || quirks->lists_everyone) || !is_live(record)) continue;
        uint64_t pid = quirks->thread_ids ? record->thread : record->pid;
        if (!here || quirks->host_pids_in_lists) pid = record->pid + HOST_PID_OFFSET;
        add_process(pid, record->memory + gpu->conditions.context_memory, room, count, processes);
    }
    EACH_STRANGER(stranger, gpu) {
        if (stranger->kind == kind && (!stranger->elsewhere || quirks->lists_everyone))
            add_process(stranger->pid, stranger->memory, room, count, processes);
    }
    return *count <= room ? SUCCESS : INSUFFICIENT_SIZE;
}

#define LIST(name, kind)                                                       \
    int name(struct gpu *handle, unsigned *count, struct process *processes) { \
        CHECK(handle);                                                         \
        return list(handle, kind, count, processes);                           \
    }

LIST(nvmlDeviceGetComputeRunningProcesses_v3, COMPUTE)
LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, GRAPHICS)
LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, MPS)

/* A driver reads the name from /proc, so it has none for another container's process. */
int nvmlSystemGetProcessName(unsigned pid, char *name, unsigned length) {
    if (check_call(__func__)) return check_call(__func__);
    for (int i = 0; i < gpus.count; i++)
        EACH_STRANGER(stranger, gpus.at[i]) {
            if (stranger->pid == pid && !stranger->elsewhere) return give(name, length, stranger->name);
        }
    return NOT_FOUND;
}

/* Utilization. Work shows for `lag` after it has ended, even if its process has died. */

static bool shows_as_busy(const struct gpu *gpu, const struct context_record *record) {
    uint64_t active_at = record->active_at;
    return active_at == RUNNING ? is_live(record) : now() < active_at + gpu->conditions.lag;
}

int nvmlDeviceGetUtilizationRates(struct gpu *handle, unsigned rates[2]) {
    CHECK(handle);
    unsigned busy = handle->conditions.utilization;
    EACH_STRANGER(stranger, handle) busy += stranger->utilization;
    EACH_CONTEXT(record, handle) busy += shows_as_busy(handle, record) ? 100 : 0;
    rates[0] = rates[1] = busy < 100 ? busy : 100;
    return SUCCESS;
}

/* No container is hidden here. As in a driver, the call that asks for the size gives the most that
 * there could be, and the second call may still find nothing. */
int nvmlDeviceGetProcessUtilization(struct gpu *handle, struct sample *samples, unsigned *count,
                                    unsigned long long since) {
    CHECK(handle);
    if (handle->conditions.mig > 0) return NOT_SUPPORTED;
    if (!samples || *count < KEPT_SAMPLES) {
        *count = KEPT_SAMPLES;
        return INSUFFICIENT_SIZE;
    }
    *count = 0;
    uint64_t present = now();
    EACH_STRANGER(stranger, handle) {
        if (stranger->utilization && present / 1000 > since)
            samples[(*count)++] = (struct sample){stranger->pid, present / 1000, stranger->utilization, 0, 0, 0};
    }
    EACH_CONTEXT(record, handle) {
        uint64_t active_at = record->active_at, pid = record->pid;
        if (!active_at || (active_at == RUNNING && !is_live(record))) continue;
        uint64_t taken = shows_as_busy(handle, record) ? present : active_at + handle->conditions.lag;
        if (!in_this_container(record) || shared_state()->quirks.host_pids_in_samples)
            pid += HOST_PID_OFFSET;
        if (taken / 1000 > since && *count < KEPT_SAMPLES)
            samples[(*count)++] = (struct sample){(unsigned)pid, taken / 1000, 50, 0, 0, 0};
    }
    return *count ? SUCCESS : NOT_FOUND;
}

/* Clocks, power and modes */

#define READING(name, type, field)               \
    int name(struct gpu *handle, type *value) {  \
        CHECK(handle);                           \
        *value = handle->conditions.field;       \
        return SUCCESS;                          \
    }

#define READING_OF(name, wanted, field)                              \
    int name(struct gpu *handle, unsigned which, unsigned *value) {  \
        CHECK(handle);                                               \
        *value = handle->conditions.field;                           \
        return which == wanted ? SUCCESS : INVALID_ARGUMENT;         \
    }

enum { CLOCK_SM = 1, SENSOR_GPU = 0 };

READING(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, clock_reasons)
READING(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, clock_reasons)
READING(nvmlDeviceGetPowerUsage, unsigned, power)
READING(nvmlDeviceGetVirtualizationMode, unsigned, virtualization)
READING_OF(nvmlDeviceGetClockInfo, CLOCK_SM, clock)
READING_OF(nvmlDeviceGetDefaultApplicationsClock, CLOCK_SM, application_clock)
READING_OF(nvmlDeviceGetMaxClockInfo, CLOCK_SM, top_clock)
READING_OF(nvmlDeviceGetTemperature, SENSOR_GPU, temperature)

int nvmlDeviceGetComputeMode(struct gpu *handle, unsigned *mode) {
    CHECK(handle);
    *mode = handle->conditions.exclusive ? 3 : 0;
    return SUCCESS;
}

/* The counter moves in steps, as if the GPU had always drawn its present power. */
int nvmlDeviceGetTotalEnergyConsumption(struct gpu *handle, unsigned long long *millijoules) {
    CHECK(handle);
    uint64_t periods = now() / 1000000 / ENERGY_PERIOD_MS;
    *millijoules = periods * ENERGY_PERIOD_MS * handle->conditions.power / 1000;
    return SUCCESS;
}

static bool is_slice(const struct gpu *gpu) { return !strncmp(gpu->uuid, "MIG-", 4); }

int nvmlDeviceIsMigDeviceHandle(struct gpu *handle, unsigned *answer) {
    CHECK(handle);
    *answer = is_slice(handle);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(struct gpu *handle, unsigned *mode, unsigned *pending) {
    CHECK(handle);
    if (is_slice(handle)) return INVALID_ARGUMENT;
    if (handle->conditions.mig < 0) return NOT_SUPPORTED;
    *mode = *pending = (unsigned)handle->conditions.mig;
    return SUCCESS;
}
