/* The little of TVM's runtime that its CPU code calls: parallel loops, scratch memory, errors.
 *
 * With it a candidate is a plain shared library, and a worker never loads TVM. CORES is the
 * number of threads for a parallel loop; above 1 it needs OpenMP.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <tvm/ffi/c_api.h>

#if CORES > 1
#include <dlfcn.h>
#include <omp.h>

/* OpenMP's threads outlive this library, and would crash if their code were unloaded with it. */
__attribute__((constructor)) static void keep_openmp_loaded(void) {
  Dl_info openmp;
  if (dladdr((void *)omp_get_thread_num, &openmp)) {
    dlopen(openmp.dli_fname, RTLD_NOW | RTLD_NODELETE);
  }
}

static int this_thread(void) { return omp_get_thread_num(); }
#else
static int this_thread(void) { return 0; }
#endif

/* A launch returns nothing, so the only way to report a failure is to crash the trial. */
static void fail(const char *kind, const char *reason) {
  fprintf(stderr, "%s: %s\n", kind, reason);
  abort();
}

void TVMFFIErrorSetRaisedFromCStrParts(const char *kind, const char **parts, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    if (parts[i]) fputs(parts[i], stderr);
  }
  fail(kind, "raised by the kernel");
}

typedef struct {
  void *sync_handle;
  int32_t num_task;
} TaskGroup;

typedef int (*Task)(int index, TaskGroup *group, void *closure);

static int run_in_parallel(Task task, void *closure, int wanted) {
  TaskGroup group = {NULL, wanted ? wanted : CORES};
  int status = 0;
#pragma omp parallel for num_threads(CORES) schedule(static, 1) reduction(| : status)
  for (int index = 0; index < group.num_task; index++) status |= task(index, &group, closure);
  return status;
}

/* Scratch memory is kept between launches, so that page faults are not timed as the kernel's. */
enum { ALIGNMENT = 128 };

typedef struct Chunk {
  struct Chunk *next;
  uint64_t size;
} Chunk;

static struct {
  _Alignas(ALIGNMENT) Chunk *first;
} spare[CORES];

static void *take_scratch(int device_type, int device, uint64_t size, int code, int bits) {
  (void)device_type, (void)device, (void)code, (void)bits;
  Chunk **link = &spare[this_thread()].first;
  while (*link && (*link)->size != size) link = &(*link)->next;
  void *chunk = *link;
  if (chunk) {
    *link = (*link)->next;
  } else if (posix_memalign(&chunk, ALIGNMENT, ALIGNMENT + size) != 0) {
    fail("MemoryError", "no memory for a scratch buffer");
  }
  ((Chunk *)chunk)->size = size;
  return (char *)chunk + ALIGNMENT;
}

static int return_scratch(int device_type, int device, void *memory) {
  (void)device_type, (void)device;
  Chunk *chunk = (Chunk *)((char *)memory - ALIGNMENT);
  chunk->next = spare[this_thread()].first;
  spare[this_thread()].first = chunk;
  return 0;
}

__attribute__((destructor)) static void free_scratch(void) {
  for (int thread = 0; thread < CORES; thread++) {
    while (spare[thread].first) {
      Chunk *chunk = spare[thread].first;
      spare[thread].first = chunk->next;
      free(chunk);
    }
  }
}

/* TVM's object calls through these pointers. Its own are weak, for a loader to fill in. */
void *__TVMBackendParallelLaunch = (void *)run_in_parallel;
void *__TVMBackendAllocWorkspace = (void *)take_scratch;
void *__TVMBackendFreeWorkspace = (void *)return_scratch;

typedef int Function(void *self, const TVMFFIAny *arguments, int32_t count, TVMFFIAny *result);

static void call_tvm(Function *function, DLTensor *tensors, int count) {
  TVMFFIAny arguments[count], result = {0};
  for (int i = 0; i < count; i++) {
    arguments[i] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[i]};
  }
  if (function(NULL, arguments, count, &result) != 0) fail("RuntimeError", "kernel failed");
}
