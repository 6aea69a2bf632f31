"""An ordinary autotuned matmul. Nothing here knows of isotune."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "GROUP": 8}, warps, stages)
        for m, n, k, warps, stages in [(64, 64, 32, 4, 3), (128, 128, 64, 8, 3), (16, 64, 64, 4, 4)]
    ],
    key=["M", "N", "K"],
)
@triton.jit
def tiled_matmul(
    a,
    b,
    c,
    M,
    N,
    K,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP: tl.constexpr,
):
    # Programs go down GROUP rows of tiles before they move right, so that they share b in cache.
    in_a_band = GROUP * tl.cdiv(N, BLOCK_N)
    top, place = tl.program_id(0) // in_a_band * GROUP, tl.program_id(0) % in_a_band
    height = tl.minimum(tl.cdiv(M, BLOCK_M) - top, GROUP)
    rows = ((top + place % height) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (place // height * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + depth[None, :], (rows < M) & (depth[None, :] < K), 0.0)
        right = tl.load(b + depth[:, None] * N + columns, (depth[:, None] < K) & (columns < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total.to(c.dtype.element_ty), (rows < M) & (columns < N))


def matmul(a, b):
    """Of contiguous matrices."""
    M, K = a.shape
    K, N = b.shape
    c = torch.empty((M, N), dtype=a.dtype, device=a.device)

    def grid(chosen):
        return (triton.cdiv(M, chosen["BLOCK_M"]) * triton.cdiv(N, chosen["BLOCK_N"]),)

    tiled_matmul[grid](a, b, c, M, N, K)
    return c
