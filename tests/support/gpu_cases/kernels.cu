// gpu_driver/twins.c holds the host twins.

#if FAULT == 1
#error this one is not meant to build
#endif

enum { SLOW, BROKEN, STRAY, LATE_STRAY, HANG, IDLE, HALF, A_NAN, MEDDLE, OVERRUN, REMEMBER, TRAP = 20 };

__device__ unsigned launches[256];
__device__ float remembered[256];

__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__device__ void spin(int microseconds) {
    for (auto end = nanoseconds() + 1000ull * microseconds; nanoseconds() < end;) {}
}

#ifdef TWIN
__device__ int twin = TWIN;  // Identical programs would be timed only once.
#endif

extern "C" __global__ void dawdle(float *counts, int microseconds) {
    spin(microseconds);
    counts[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

extern "C" __global__ void linger(float *counts, int length) {
    for (auto end = nanoseconds() + length; nanoseconds() < end;) {}
    counts[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

extern "C" __global__ void unruly(float *out, float *xs, int fault) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, count = gridDim.x * blockDim.x;
    unsigned earlier = launches[i]++;
    if (fault == STRAY || (fault == LATE_STRAY && earlier == 2)) out[1ull << 40] = 1;
    if (fault == TRAP) __trap();
    while (fault == HANG) spin(1000);
    spin(fault == SLOW ? 400 : 100);
    if (fault == IDLE || (fault == HALF && i >= count / 2)) return;
    if (fault != REMEMBER || !earlier) remembered[i] = -xs[i];
    out[i] = remembered[i];
    if (i > 0) return;
    if (fault == A_NAN) out[0] = __int_as_float(0x7fc00000);
    if (fault == MEDDLE) xs[0] += 1;
    if (fault == OVERRUN) out[count] = 1;
}
