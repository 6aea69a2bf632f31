/* Calls a program's functions and times them. A call from Python would cost a microsecond. */

#include <fenv.h>
#include <stddef.h>
#include <time.h>

#define MAX_ARGUMENTS 64 /* As in cpu.py. */

struct call {
    void (*function)(void);
    size_t count;
    void *arguments[MAX_ARGUMENTS];
};

/* Under Linux's calling conventions the caller cleans up, so a function may be passed more
 * pointers than it takes. Two signatures then serve all: one in registers, and one for the rest. */
#define POINTERS_8 void *, void *, void *, void *, void *, void *, void *, void *
#define POINTERS_32 POINTERS_8, POINTERS_8, POINTERS_8, POINTERS_8
#define FROM_8(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]
#define FROM_32(a) FROM_8(a), FROM_8(a + 8), FROM_8(a + 16), FROM_8(a + 24)

typedef void (*short_signature)(void *, void *, void *, void *, void *, void *);
typedef void (*long_signature)(POINTERS_32, POINTERS_32);

double isotune_time_calls(const struct call *calls, size_t count, size_t repeats) {
    struct timespec start, end;
    fenv_t modes; /* A kernel that flushes to zero must not do so for the next candidate too. */
    fegetenv(&modes);
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (repeats--) {
        for (const struct call *call = calls; call < calls + count; call++) {
            void *const *a = call->arguments;
            if (call->count <= 6)
                ((short_signature)call->function)(a[0], a[1], a[2], a[3], a[4], a[5]);
            else
                ((long_signature)call->function)(FROM_32(a), FROM_32(a + 32));
        }
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    fesetenv(&modes);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}
