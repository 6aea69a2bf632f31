/* The part of libcuda.so.1 that isotune calls, for one thread at a time.
 *
 * Handles and device pointers are numbers that are never reused and point nowhere on the host.
 * A kernel runs during its launch, but a fault shows only at the next wait, as on a GPU. The
 * GPU's clock is the host's, except behind the holding kernel, where only kernels move it. A twin
 * may also move it ahead of the host's, as a kernel that runs after its launch has returned does. */

#include <cuda.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "cubin.h"
#include "ptx.h"
#include "state.h"
#include "tensor_map.h"
#include "twins.h"

#define TRY(call)                      \
    do {                               \
        CUresult failure = (call);     \
        if (failure) return failure;   \
    } while (0)

enum { MAX_THREADS = 1024, PLAIN_SHARED = 48 * 1024, UNWRITTEN = 0xcd };
enum { THREADS_PER_MULTIPROCESSOR = 2048, PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16 };
enum { L2_SIZE = 64 * 1024, QUEUE_LENGTH = 1024 };

struct CUctx_st {
    struct gpu *gpu;
    struct context_record *record;
    unsigned users;
    CUresult unseen_fault, sticky;
    uint64_t recorded, awaited; /* Events, counted in the order of their recording. */
    volatile uint32_t *hold;    /* The flags of a holding kernel that has not been waited for. */
    unsigned queued;            /* Behind it. */
    uint64_t held_clock, ahead; /* In nanoseconds. */
    uint64_t side_clock;        /* Of non-blocking streams, if they wait for the hold; else 0. */
    void *unified_memory;
};

enum kind { MEMORY, MODULE, FUNCTION, STREAM, EVENT, PINNED };

struct object {
    struct object *next;
    enum kind kind;
    uint64_t handle;
    CUcontext context;
    void *data; /* The memory itself, a module's image, or a function's `struct kernel`. */
    size_t size;
    uint64_t module; /* A function's or variable's. A variable is memory that a module owns. */
    char variable[256];
    unsigned dynamic_shared_limit, launches;
    bool large_clusters, non_blocking;
    uint64_t sequence; /* An event's; 0 until it is recorded. */
    uint64_t nanoseconds;
};

static pid_t initialized_in;
static struct gpu_list gpus;
static struct CUctx_st primary[MAX_GPUS];
static _Thread_local CUcontext current;
static struct object *objects;
static uint64_t next_handle = 1ull << 52;

__attribute__((format(printf, 2, 3))) static CUresult refuse(CUresult code, const char *why, ...) {
    char text[sizeof gpus.at[0]->last_refusal] = "";
    va_list details;
    va_start(details, why);
    vsnprintf(text, sizeof text, why, details);
    va_end(details);
    fprintf(stderr, "GPU stand-in: %s\n", text);
    struct gpu *gpu = current ? current->gpu : gpus.at[0];
    if (gpu) {
        gpu->refusals++;
        memcpy(gpu->last_refusal, text, sizeof text);
    }
    return code;
}

static CUresult need_init(void) {
    if (initialized_in == getpid()) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_NOT_INITIALIZED, "%s",
                  initialized_in ? "this process was forked after cuInit" : "cuInit comes first");
}

static CUresult need_device(CUdevice device) {
    TRY(need_init());
    if (device >= 0 && device < gpus.count) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
}

static CUresult need_context(void) {
    TRY(need_init());
    if (!current) return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
    if (!current->users) return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was released");
    return current->sticky;
}

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return 1000000000 * (uint64_t)time.tv_sec + (uint64_t)time.tv_nsec;
}

static bool is_held(void) { return current->hold && !current->hold[0]; }

/* A GPU would stall here until the holding kernel gave up. */
static void await_hold(const char *what) {
    if (is_held()) {
        refuse(CUDA_SUCCESS, "%s waits for a stream that is still held", what);
        current->hold[1] = 1;
    }
    current->hold = NULL;
}

static CUresult await_work(void) {
    TRY(need_context());
    await_hold("a synchronizing call");
    current->awaited = current->recorded;
    return current->sticky = current->unseen_fault;
}

/* Objects */

static struct object *create(enum kind kind, void *data, size_t size) {
    struct object *object = malloc(sizeof *object);
    *object = (struct object){.next = objects, .kind = kind, .handle = next_handle,
                              .context = current, .data = data, .size = size};
    next_handle += (size / 256 + 2) * 256;
    return objects = object;
}

static CUresult find(enum kind kind, const void *handle, struct object **found) {
    static const char *names[] = {"allocation", "module", "function", "stream", "event", "pinned memory"};
    TRY(need_context());
    for (*found = objects; *found; *found = (*found)->next)
        if ((*found)->kind == kind && (*found)->handle == (uint64_t)handle &&
            (*found)->context == current)
            return CUDA_SUCCESS;
    return refuse(kind == MEMORY ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE,
                  "%p is no %s of this context", handle, names[kind]);
}

/* One object, with its contents if it is a module; with a handle of 0, all of the context's. */
static void discard(CUcontext context, uint64_t handle) {
    for (struct object **link = &objects, *each; (each = *link);) {
        if (each->context != context || (handle && each->handle != handle && each->module != handle)) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        if (each->kind == MEMORY) context->record->memory -= each->size;
        free(each->data);
        free(each);
    }
}

static CUresult destroy(enum kind kind, const void *handle) {
    struct object *object;
    TRY(find(kind, handle, &object));
    discard(current, object->handle);
    return CUDA_SUCCESS;
}

/* Devices */

CUresult cuInit(unsigned flags) {
    if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    if (initialized_in) return need_init();
    gpus = cuda_gpus();
    if (!gpus.count) return CUDA_ERROR_NO_DEVICE;
    for (int i = 0; i < gpus.count; i++) gpus.at[i]->initializations++;
    initialized_in = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = shared_state() ? (int)shared_state()->cuda_version : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    TRY(need_init());
    *count = gpus.count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    TRY(need_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    TRY(need_device(device));
    snprintf(name, (size_t)length, "%s", gpus.at[device]->model);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    TRY(need_device(device));
    const char *digits = gpus.at[device]->uuid + strlen("GPU-");
    for (int i = 0; i < 16; i++, digits += 2) {
        digits += *digits == '-';
        sscanf(digits, "%2hhx", (unsigned char *)&uuid->bytes[i]);
    }
    return CUDA_SUCCESS;
}

static unsigned opt_in_shared(const struct gpu *gpu) {
    if (gpu->shared_memory) return gpu->shared_memory;
    if (gpu->major < 8) return 64 * 1024;
    if (gpu->minor > 0 || gpu->major == 12) return 99 * 1024;
    return (gpu->major == 8 ? 163 : 227) * 1024;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    TRY(need_device(device));
    const struct gpu *gpu = gpus.at[device];
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = (int)gpu->major; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = (int)gpu->minor; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = MAX_THREADS; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = PLAIN_SHARED; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = (int)opt_in_shared(gpu);
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        *value = (int)opt_in_shared(gpu) + 1024;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *value = 65536; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 1000000; break;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 256; break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = L2_SIZE; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = (int)gpu->multiprocessors; break;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = 1000 * (int)gpu->conditions.top_clock; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        *value = gpu->conditions.exclusive ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
        break;
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        if (shared_state()->cuda_version < 12030) return CUDA_ERROR_INVALID_VALUE;
        *value = (int)gpu->conditions.mps;
        break;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not modelled", attribute);
    }
    return CUDA_SUCCESS;
}

/* Contexts */

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(need_device(device));
    if (!primary[device].users && gpus.at[device]->conditions.exclusive)
        EACH_CONTEXT(other, gpus.at[device]) {
            if (is_live(other)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
        }
    *context = &primary[device];
    if (!primary[device].users++) {
        primary[device].gpu = gpus.at[device];
        primary[device].record = open_record(gpus.at[device]);
        /* A real context maps the device of this name, and /proc shows that. */
        int file = memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC);
        primary[device].unified_memory = mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0);
        close(file);
    }
    return CUDA_SUCCESS;
}

/* A sticky error outlives this: only a new process is rid of it. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    TRY(need_device(device));
    CUcontext context = &primary[device];
    if (!context->users) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (!--context->users) {
        discard(context, 0);
        close_record(context->record);
        munmap(context->unified_memory, 1);
    }
    return CUDA_SUCCESS;
}

/* Asking before cuInit is how a caller learns that nothing has started the driver. */
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    if (initialized_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    TRY(need_device(device));
    *flags = 0;
    *active = primary[device].users > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(need_init());
    bool known = !context;
    for (int i = 0; i < gpus.count; i++) known |= context == &primary[i] && primary[i].users;
    if (!known) return refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is no context", (void *)context);
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    TRY(need_init());
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    TRY(need_context());
    *device = (CUdevice)(current - primary);
    return CUDA_SUCCESS;
}

/* The stack is one deep. */
static _Thread_local CUcontext beneath;

CUresult cuCtxPushCurrent(CUcontext context) {
    beneath = current;
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (context) *context = current;
    current = beneath;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return await_work(); }

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
    TRY(need_context());
    if (!size) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation can't be empty");
    uint64_t total = current->gpu->memory;
    void *data = size <= total && memory_used(current->gpu) + size <= total ? malloc(size) : NULL;
    if (!data) return CUDA_ERROR_OUT_OF_MEMORY;
    current->record->memory += size;
    *pointer = create(MEMORY, memset(data, UNWRITTEN, size), size)->handle;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) { return destroy(MEMORY, (void *)pointer); }

/* As with unified addressing, the host's pointer is the GPU's too. */
CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    TRY(need_context());
    if (flags != CU_MEMHOSTALLOC_DEVICEMAP)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only mapped memory is modelled");
    *pointer = memset(malloc(size), UNWRITTEN, size);
    create(PINNED, *pointer, size)->handle = (uint64_t)*pointer;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pointer, void *host, unsigned flags) {
    struct object *object;
    TRY(find(PINNED, host, &object));
    *pointer = object->handle;
    return flags ? refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0") : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer) {
    TRY(await_work());
    return destroy(PINNED, pointer);
}

/* Empty unless the pointer lies in an allocation of the current context. With STANDIN_HOST_MEMORY
 * the GPU reaches all of the host's too, so that PyTorch's CPU tensors can stand for its own. */
static struct span span_at(uint64_t pointer) {
    for (struct object *each = objects; each; each = each->next) {
        uint64_t offset = pointer - each->handle;
        if ((each->kind == MEMORY || each->kind == PINNED) && each->context == current &&
            offset < each->size)
            return (struct span){(char *)each->data + offset, each->size - offset};
    }
    if (pointer && pointer < 1ull << 47 && getenv("STANDIN_HOST_MEMORY"))
        return (struct span){(void *)pointer, SIZE_MAX / 2};
    return (struct span){0};
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
    TRY(need_context());
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        return refuse(CUDA_ERROR_INVALID_VALUE, "pointer attribute %d is not modelled", attribute);
    *(CUdeviceptr *)value = pointer;
    return span_at(pointer).data ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult await_memory(CUdeviceptr pointer, size_t size, void **data) {
    TRY(await_work());
    struct span span = span_at(pointer);
    *data = span.data;
    if (span.data && size <= span.size) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx lie in no allocation", size, pointer);
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void *source, size_t size) {
    void *data;
    TRY(await_memory(destination, size, &data));
    memcpy(data, source, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *destination, CUdeviceptr source, size_t size) {
    void *data;
    TRY(await_memory(source, size, &data));
    memcpy(destination, data, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoD(CUdeviceptr destination, CUdeviceptr source, size_t size) {
    void *to, *from;
    TRY(await_memory(destination, size, &to));
    TRY(await_memory(source, size, &from));
    memmove(to, from, size);
    return CUDA_SUCCESS;
}

/* Streams and events */

static CUresult need_stream(CUstream stream) {
    struct object *object;
    return stream ? find(STREAM, stream, &object) : need_context();
}

CUresult cuMemsetD8Async(CUdeviceptr pointer, unsigned char value, size_t size, CUstream stream) {
    TRY(need_stream(stream));
    struct span span = span_at(pointer);
    if (!span.data || size > span.size)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx lie in no allocation", size, pointer);
    memset(span.data, value, size);
    current->record->flushes += size >= L2_SIZE;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    TRY(need_context());
    if (flags & ~(unsigned)CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a stream has no flags %u", flags);
    struct object *object = create(STREAM, NULL, 0);
    object->non_blocking = flags;
    *stream = (CUstream)object->handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) { return destroy(STREAM, stream); }

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    TRY(need_context());
    if (flags & ~(unsigned)CU_EVENT_BLOCKING_SYNC)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only timed events are modelled");
    *event = (CUevent)create(EVENT, NULL, 0)->handle;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { return destroy(EVENT, event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
    struct object *object;
    TRY(need_stream(stream));
    TRY(find(EVENT, event, &object));
    uint64_t time = is_held() ? current->held_clock : nanoseconds(CLOCK_MONOTONIC) + current->ahead;
    object->nanoseconds = time - time % (current->gpu->conditions.tick ?: 1);
    object->sequence = ++current->recorded;
    return CUDA_SUCCESS;
}

/* Behind the hold, all non-blocking streams are one, which runs beside the others. */

CUresult cuCtxWaitEvent(CUcontext context, CUevent event) {
    struct object *object;
    TRY(find(EVENT, event, &object));
    if (context != current) return refuse(CUDA_ERROR_INVALID_CONTEXT, "it must be the current one");
    current->side_clock = is_held() ? object->nanoseconds : 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    struct object *object;
    if (context != current) return refuse(CUDA_ERROR_INVALID_CONTEXT, "it must be the current one");
    TRY(cuEventRecord(event, NULL));
    TRY(find(EVENT, event, &object));
    if (current->side_clock > object->nanoseconds) object->nanoseconds = current->side_clock;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    struct object *object;
    TRY(need_stream(stream));
    TRY(find(EVENT, event, &object));
    if (flags || stream) return refuse(CUDA_ERROR_INVALID_VALUE, "only the default stream can wait");
    if (object->nanoseconds > current->held_clock) current->held_clock = object->nanoseconds;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    struct object *object;
    TRY(find(EVENT, event, &object));
    await_hold("an event");
    if (object->sequence > current->awaited) current->awaited = object->sequence;
    return current->sticky = current->unseen_fault;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    struct object *from, *to;
    TRY(find(EVENT, start, &from));
    TRY(find(EVENT, end, &to));
    if (!from->sequence || !to->sequence)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "an event was never recorded");
    if (from->sequence > current->awaited || to->sequence > current->awaited)
        return refuse(CUDA_ERROR_NOT_READY, "an event was not waited for");
    *milliseconds = (float)(1e-6 * (double)(int64_t)(to->nanoseconds - from->nanoseconds));
    return CUDA_SUCCESS;
}

/* Modules */

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRY(need_context());
    size_t size = cubin_size(image);
    if (!size && ptx_has_kernels(image)) {
        if (getenv("CUDA_DISABLE_PTX_JIT")) return CUDA_ERROR_JIT_COMPILATION_DISABLED;
        *module = (CUmodule)create(MODULE, strdup(image), strlen(image))->handle;
        return CUDA_SUCCESS;
    }
    if (!size) return refuse(CUDA_ERROR_INVALID_IMAGE, "the image is not a cubin");
    unsigned built = cubin_architecture(image), own = 10 * current->gpu->major + current->gpu->minor;
    if (built != own)
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_%u on sm_%u", built, own);
    *module = (CUmodule)create(MODULE, memcpy(malloc(size), image, size), size)->handle;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) { return destroy(MODULE, module); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    struct object *owner, *object = objects;
    TRY(find(MODULE, module, &owner));
    while (object && !(object->kind == FUNCTION && object->module == owner->handle &&
                       !strcmp(((struct kernel *)object->data)->name, name)))
        object = object->next;
    if (!object) {
        struct kernel kernel;
        if (!(cubin_size(owner->data) ? cubin_kernel : ptx_kernel)(owner->data, name, &kernel))
            return refuse(CUDA_ERROR_NOT_FOUND, "the cubin holds no kernel %s", name);
        object = create(FUNCTION, memcpy(malloc(sizeof kernel), &kernel, sizeof kernel), 0);
        object->module = owner->handle;
        object->dynamic_shared_limit = PLAIN_SHARED - kernel.static_shared;
    }
    *function = (CUfunction)object->handle;
    return CUDA_SUCCESS;
}

static struct object *variable_of(uint64_t module, const char *name) {
    for (struct object *each = objects; each; each = each->next)
        if (each->kind == MEMORY && each->module == module && !strcmp(each->variable, name))
            return each;
    return NULL;
}

CUresult cuModuleGetGlobal(CUdeviceptr *pointer, size_t *size, CUmodule module, const char *name) {
    struct object *owner;
    TRY(find(MODULE, module, &owner));
    struct object *object = variable_of(owner->handle, name);
    if (!object) {
        size_t bytes = cubin_variable(owner->data, name);
        if (!bytes) return refuse(CUDA_ERROR_NOT_FOUND, "the cubin holds no variable %s", name);
        object = create(MEMORY, calloc(1, bytes), bytes);
        object->module = owner->handle;
        snprintf(object->variable, sizeof object->variable, "%s", name);
        current->record->memory += bytes;
    }
    if (pointer) *pointer = object->handle;
    if (size) *size = object->size;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    struct object *object;
    TRY(find(FUNCTION, function, &object));
    const struct kernel *kernel = object->data;
    if (index >= kernel->parameter_count) return CUDA_ERROR_INVALID_VALUE; /* How callers count. */
    *offset = kernel->parameters[index].offset;
    if (size) *size = kernel->parameters[index].size;
    return CUDA_SUCCESS;
}

/* Registers are not modelled. */
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    struct object *object;
    TRY(find(FUNCTION, function, &object));
    const struct kernel *kernel = object->data;
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = (int)kernel->max_threads ?: MAX_THREADS; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = (int)kernel->static_shared; break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = 0; break;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not modelled", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache preference) {
    struct object *object;
    (void)preference;
    return find(FUNCTION, function, &object);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    struct object *object;
    TRY(find(FUNCTION, function, &object));
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED && current->gpu->major >= 9) {
        object->large_clusters = value;
        return CUDA_SUCCESS;
    }
    /* That is how Triton finds out whether the driver is a later one. */
    if (attribute >= CU_FUNC_ATTRIBUTE_MAX) return CUDA_ERROR_INVALID_VALUE;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not modelled", attribute);
    unsigned fixed = ((struct kernel *)object->data)->static_shared;
    if (value < 0 || (unsigned)value + fixed > opt_in_shared(current->gpu))
        return refuse(CUDA_ERROR_INVALID_VALUE, "no room for %d + %u shared bytes", value, fixed);
    object->dynamic_shared_limit = (unsigned)value;
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    TRY(need_context());
    if (current->gpu->major < 9) return refuse(CUDA_ERROR_NOT_SUPPORTED, "this GPU has no TMA");
    if ((uintptr_t)encoded % 64 || !rank || rank > MAX_RANK || !strides || interleave)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a tensor map's place, rank or layout is wrong");
    struct tensor_map map = {(uint64_t)address, .rank = (uint8_t)rank, .type = type,
                             .swizzle = swizzle, .promotion = promotion, .fill = fill};
    for (unsigned axis = 0; axis < rank; axis++) {
        map.extents[axis] = extents[axis];
        map.strides[axis] = axis ? strides[axis - 1] : element_size(type);
        map.box[axis] = box[axis] > UINT16_MAX ? 0 : (uint16_t)box[axis];
        if (steps[axis] != 1) return refuse(CUDA_ERROR_INVALID_VALUE, "steps are not modelled");
    }
    const char *fault = tensor_map_fault(&map);
    if (fault) return refuse(CUDA_ERROR_INVALID_VALUE, "a tensor map is wrong: %s", fault);
    memcpy(memset(encoded, 0, sizeof *encoded), &map, sizeof map);
    return CUDA_SUCCESS;
}

/* Launches */

/* Registers are not modelled. */
static unsigned resident_blocks(const struct object *function, unsigned threads, size_t shared) {
    shared += ((const struct kernel *)function->data)->static_shared;
    unsigned most = THREADS_PER_MULTIPROCESSOR / threads, fitting = shared ? opt_in_shared(current->gpu) / shared : 32;
    return most < fitting ? most : fitting < 32 ? fitting : 32;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared) {
    struct object *object;
    TRY(find(FUNCTION, function, &object));
    if (threads < 1) return refuse(CUDA_ERROR_INVALID_VALUE, "a block needs a thread");
    *blocks = (int)resident_blocks(object, (unsigned)threads, shared);
    return CUDA_SUCCESS;
}

static CUresult check_cluster(const struct object *function, const struct launch *launch) {
    unsigned size = launch->cluster[0] * launch->cluster[1] * launch->cluster[2];
    if (!(launch->cluster[0] | launch->cluster[1] | launch->cluster[2])) return CUDA_SUCCESS;
    if (current->gpu->major < 9) return refuse(CUDA_ERROR_INVALID_VALUE, "this GPU has no clusters");
    if (!size || size > (function->large_clusters ? LARGEST_CLUSTER : PORTABLE_CLUSTER))
        return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster can't have %u blocks", size);
    for (int axis = 0; axis < 3; axis++)
        if (launch->grid[axis] % launch->cluster[axis])
            return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "clusters don't fill axis %d", axis);
    return CUDA_SUCCESS;
}

static CUresult check_limits(const struct object *function, const struct launch *launch) {
    static const unsigned grid[] = {0x7fffffff, 65535, 65535}, block[] = {1024, 1024, 64};
    const struct kernel *kernel = function->data;
    for (int axis = 0; axis < 3; axis++) {
        if (!launch->grid[axis] || launch->grid[axis] > grid[axis])
            return refuse(CUDA_ERROR_INVALID_VALUE, "the grid is out of range on axis %d", axis);
        if (!launch->block[axis] || launch->block[axis] > block[axis])
            return refuse(CUDA_ERROR_INVALID_VALUE, "the block is out of range on axis %d", axis);
    }
    unsigned threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (threads > MAX_THREADS || (kernel->max_threads && threads > kernel->max_threads))
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s can't have %u threads", kernel->name, threads);
    if (launch->shared > function->dynamic_shared_limit)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s may have only %u dynamic shared bytes",
                      kernel->name, function->dynamic_shared_limit);
    uint64_t blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    unsigned room = current->gpu->multiprocessors * resident_blocks(function, threads, launch->shared);
    if (launch->cooperative && blocks > room)
        return refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "only %u blocks fit at once", room);
    return check_cluster(function, launch);
}

/* The list of arguments has no length, so a short one can show only as an entry that leads
 * nowhere. Reading through a pipe makes that an error and not a crash. (A pod's seccomp profile
 * forbids process_vm_readv.) */
static bool read_bytes(const void *address, void *copy, size_t size) {
    int ends[2];
    if (pipe(ends)) return false;
    bool copied = write(ends[1], address, size) == (ssize_t)size &&
                  read(ends[0], copy, size) == (ssize_t)size;
    close(ends[0]);
    close(ends[1]);
    return copied;
}

static void fault(const char *kernel, const char *why) {
    current->unseen_fault = refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "%s %s", kernel, why);
}

static CUresult run(CUfunction function, struct launch launch, CUstream stream, void **parameters,
                    void **extra) {
    struct object *object;
    TRY(need_stream(stream));
    TRY(find(FUNCTION, function, &object));
    TRY(check_limits(object, &launch));
    if (extra) return refuse(CUDA_ERROR_INVALID_VALUE, "`extra` is not modelled");

    const struct kernel *kernel = object->data;
    const struct twin *twin = find_twin(kernel->name);
    if (!twin) return refuse(CUDA_ERROR_NOT_SUPPORTED, "twins.c has no twin of %s", kernel->name);
    if (twin->parameter_count != kernel->parameter_count)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "%s takes %u parameters, and its twin %u",
                      kernel->name, kernel->parameter_count, twin->parameter_count);

    bool pointers_hold = true;
    for (unsigned n = 0; n < kernel->parameter_count; n++) {
        void *place;
        size_t size = kernel->parameters[n].size;
        bool scalar = twin->scalars >> n & 1;
        char *value = launch.by_value + kernel->parameters[n].offset;
        if (scalar ? value + size > launch.by_value + sizeof launch.by_value : size != sizeof(CUdeviceptr))
            return refuse(CUDA_ERROR_NOT_SUPPORTED, "the twin of %s has another parameter %u",
                          kernel->name, n);
        if (!parameters || !read_bytes(parameters + n, &place, sizeof place) ||
            !read_bytes(place, value, size))
            return refuse(CUDA_ERROR_INVALID_VALUE, "%s lacks argument %u", kernel->name, n);
        memcpy(&launch.scalars[n], value, size < sizeof *launch.scalars ? size : sizeof *launch.scalars);
        launch.arguments[n] = scalar ? (struct span){value, size} : span_at(launch.scalars[n]);
        pointers_hold &= launch.arguments[n].data != NULL;
    }
    struct object *variable = twin->variable ? variable_of(object->module, twin->variable) : NULL;
    if (variable) launch.variable = (struct span){variable->data, variable->size};

    if (is_held() && !object->launches) await_hold("a kernel's first launch, which loads it,");
    if (is_held() && ++current->queued >= QUEUE_LENGTH) await_hold("a launch into a full queue");
    if (!object->launches) usleep((useconds_t)(current->gpu->conditions.stall / 1000));
    uint64_t lasts = 0;
    launch.lasts = &lasts;
    launch.follow = span_at;
    launch.earlier = object->launches++;
    launch.gpu = current->gpu;
    launch.record = current->record;
    if (strncmp(kernel->name, "isotune_", strlen("isotune_"))) {
        current->record->launches++;
        current->record->held_launches += is_held();
    }
    if (current->unseen_fault) return CUDA_SUCCESS;
    if (!pointers_hold) {
        fault(kernel->name, "was given a pointer into no allocation of this context");
        return CUDA_SUCCESS;
    }
    current->record->active_at = RUNNING;
    /* Time on a core, so that a loaded machine doesn't stretch a held kernel. */
    uint64_t before = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    enum ending ending = twin->run(&launch);
    uint64_t took = lasts ?: nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before;
    /* A fast core runs a tiny twin within one tick, which would read as no work at all. */
    if (!lasts && took < 2000) took = 2000;
    struct object *queue;
    if (!stream || find(STREAM, stream, &queue) || !queue->non_blocking)
        current->held_clock += took;
    else if (current->side_clock)
        current->side_clock += took;
    current->ahead += lasts;
    current->record->active_at = now();
    if (ending == HOLDING) {
        current->hold = launch.arguments[0].data;
        current->held_clock = nanoseconds(CLOCK_MONOTONIC) + current->ahead;
        current->queued = current->side_clock = 0;
    }
    if (ending == NOT_COVERED)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "the twin of %s can't take buffers of these sizes",
                      kernel->name);
    if (ending == OUT_OF_BOUNDS) fault(kernel->name, "went out of bounds");
    if (ending == TRAPPED) current->unseen_fault = CUDA_ERROR_LAUNCH_FAILED;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra) {
    struct launch launch = {.grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z},
                            .shared = shared};
    return run(function, launch, stream, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    struct launch launch = {.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                            .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                            .shared = config->sharedMemBytes};
    for (const CUlaunchAttribute *each = config->attrs; each < config->attrs + config->numAttrs; each++) {
        if (each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            launch.cooperative = each->value.cooperative;
        else if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            memcpy(launch.cluster, &each->value.clusterDim, sizeof launch.cluster);
        else
            return refuse(CUDA_ERROR_INVALID_VALUE, "launch attribute %d is not modelled", each->id);
    }
    return run(function, launch, config->hStream, parameters, extra);
}

/* Triton's launcher links to these. */

CUresult cuGetErrorString(CUresult error, const char **text) {
    static _Thread_local char own[32];
    snprintf(own, sizeof own, "error %d", error);
    *text = own;
    return CUDA_SUCCESS;
}

#define NOT_MODELLED(name, ...)                                                    \
    CUresult name(__VA_ARGS__) {                                                   \
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "%s is not modelled", __func__);   \
    }
#define UNUSED __attribute__((unused))

NOT_MODELLED(cuCtxGetLimit, size_t *value UNUSED, CUlimit limit UNUSED)
NOT_MODELLED(cuCtxSetLimit, CUlimit limit UNUSED, size_t value UNUSED)
NOT_MODELLED(cuStreamIsCapturing, CUstream stream UNUSED, CUstreamCaptureStatus *status UNUSED)

/* NVRTC, left to cache, asks for this after cuInit, and crashes if the symbol is absent. */
CUresult cuGetExportTable(const void **table, const CUuuid *which) {
    (void)which;
    *table = NULL;
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "the driver's private interfaces are not modelled");
}

/* The bindings find everything through here, giving the version of the signature that they want. */

#define BETWEEN(name, since, until) {#name, (void *)name, since, until}
#define SINCE(name, since) {#name, (void *)name, since, 1 << 30}

CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    static const struct {
        const char *name;
        void *function;
        int since, until;
    } table[] = {
        SINCE(cuInit, 2000),
        SINCE(cuDriverGetVersion, 2020),
        SINCE(cuDeviceGetCount, 2000),
        SINCE(cuDeviceGet, 2000),
        SINCE(cuDeviceGetName, 2000),
        SINCE(cuDeviceGetUuid, 9020),
        SINCE(cuDeviceGetAttribute, 2000),
        SINCE(cuDevicePrimaryCtxRetain, 7000),
        SINCE(cuDevicePrimaryCtxRelease, 11000),
        SINCE(cuCtxSetCurrent, 4000),
        BETWEEN(cuCtxSynchronize, 2000, 13000),
        SINCE(cuMemAlloc, 3020),
        SINCE(cuMemFree, 3020),
        SINCE(cuMemHostAlloc, 2020),
        SINCE(cuMemHostGetDevicePointer, 3020),
        SINCE(cuMemFreeHost, 2000),
        SINCE(cuMemsetD8Async, 3020),
        SINCE(cuMemcpyHtoD, 3020),
        SINCE(cuMemcpyDtoH, 3020),
        SINCE(cuMemcpyDtoD, 3020),
        SINCE(cuStreamCreate, 2000),
        SINCE(cuStreamDestroy, 4000),
        SINCE(cuEventCreate, 2000),
        SINCE(cuEventDestroy, 4000),
        SINCE(cuEventRecord, 2000),
        SINCE(cuCtxRecordEvent, 12050),
        SINCE(cuCtxWaitEvent, 12050),
        SINCE(cuStreamWaitEvent, 3020),
        SINCE(cuEventSynchronize, 2000),
        SINCE(cuEventElapsedTime, 2000),
        SINCE(cuModuleLoadData, 2000),
        SINCE(cuModuleUnload, 2000),
        SINCE(cuModuleGetFunction, 2000),
        SINCE(cuModuleGetGlobal, 3020),
        SINCE(cuFuncGetParamInfo, 12040),
        SINCE(cuFuncSetAttribute, 9000),
        SINCE(cuLaunchKernel, 4000),
        SINCE(cuLaunchKernelEx, 11060),
        SINCE(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050),
        SINCE(cuTensorMapEncodeTiled, 12000),
    };
    (void)flags;
    int own;
    cuDriverGetVersion(&own);
    *function = NULL;
    if (version > own) return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (!strcmp(table[i].name, symbol) && version >= table[i].since && version < table[i].until)
            *function = table[i].function;
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
