// gpu_driver/hopper_twins.c holds the host twins.

#include <cooperative_groups.h>
#include <cuda.h>

struct Input {
    const float *values;
    unsigned short count;
};

struct Scaling {
    signed char offset;
    float *out;
    Input in;
    double factor;
};

extern "C" __global__ void scale_by_struct(Scaling given) {
    unsigned i = threadIdx.x;
    if (i < given.in.count) given.out[i] = given.factor * given.in.values[i] + given.offset;
}

// Each block reads what the next one wrote, which needs a barrier across the grid.
extern "C" __global__ void rotate_grid(int *out, int *between) {
    between[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    out[blockIdx.x] = between[(blockIdx.x + 1) % gridDim.x];
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void cluster_ranks(unsigned *out) {
    out[blockIdx.y * gridDim.x + blockIdx.x] = cooperative_groups::this_cluster().block_rank();
}

// One thread copies the box of 4 by 8 that starts at row 2 and column 4.
extern "C" __global__ void copy_box(float *out, const __grid_constant__ CUtensorMap map) {
    __shared__ __align__(128) float box[32];
    __shared__ __align__(8) unsigned long long arrived;
    unsigned to = __cvta_generic_to_shared(box), barrier = __cvta_generic_to_shared(&arrived);
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;"
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%1], [%2, {%3, %4}], [%0];"
        :: "r"(barrier), "r"(to), "l"(&map), "r"(4), "r"(2) : "memory");
    for (int done = 0; !done;)
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
            : "=r"(done) : "r"(barrier) : "memory");
    for (int i = 0; i < 32; i++) out[i] = box[i];
}
#endif
