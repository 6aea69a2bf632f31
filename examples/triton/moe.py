"""A mixture-of-experts layer, whose kernel has the tunable names that vLLM's files use.

Like vLLM's, the layer passes a configuration to the kernel itself, and pads each expert's tokens
to BLOCK_SIZE_M beforehand. So it takes that parameter by name, and isotune forces the others.
"""

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EXPERTS_FOR_A_TOKEN = 2


@triton.jit
def expert_matmul(
    x,
    weights,
    out,
    slots,
    owners,
    slot_count,
    block_count,
    experts,
    width,
    depth,
    SLOTS_IN_A_ROW: tl.constexpr,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
    GROUP_SIZE_M: tl.constexpr,
):
    in_a_band = GROUP_SIZE_M * tl.cdiv(width, BLOCK_SIZE_N)
    top, place = tl.program_id(0) // in_a_band * GROUP_SIZE_M, tl.program_id(0) % in_a_band
    height = tl.minimum(block_count - top, GROUP_SIZE_M)
    block = top + place % height
    expert = tl.load(owners + block)
    if expert == experts:
        return
    slot = tl.load(slots + block * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M))[:, None]
    columns = (place // height * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N))[None, :]
    is_slot, is_column = slot < slot_count, columns < width

    total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
    for start in range(0, depth, BLOCK_SIZE_K):
        step = start + tl.arange(0, BLOCK_SIZE_K)
        rows = x + slot // SLOTS_IN_A_ROW * depth + step[None, :]
        own = weights + (expert * width + columns) * depth + step[:, None]
        left = tl.load(rows, is_slot & (step[None, :] < depth), 0.0)
        total = tl.dot(left, tl.load(own, is_column & (step[:, None] < depth), 0.0), total)
    tl.store(out + slot * width + columns, total.to(out.dtype.element_ty), is_slot & is_column)


def in_blocks(chosen, experts, size):
    """A slot is a token with one of its experts. Gives them in padded blocks, and each's expert.

    No shape here depends on the data, so nothing waits for the GPU.
    """
    wanted, order = chosen.flatten().sort(stable=True)
    counts = wanted.new_zeros(experts).index_add_(0, wanted, torch.ones_like(wanted))
    padding = -counts % size
    places = torch.arange(len(order), device=order.device) + (padding.cumsum(0) - padding)[wanted]
    room = (len(order) // size + experts) * size
    slots = order.new_full((room,), len(order)).scatter_(0, places, order)
    starts = torch.arange(0, room, size, device=order.device)
    return slots, torch.searchsorted((counts + padding).cumsum(0), starts, right=True)


def layer(x, up, down, chosen, shares, BLOCK_SIZE_M=64):
    config = {"BLOCK_SIZE_M": BLOCK_SIZE_M, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 32}
    slots, owners = in_blocks(chosen, len(up), BLOCK_SIZE_M)

    def project(rows, weights, slots_in_a_row):
        experts, width, depth = weights.shape
        out = rows.new_empty(chosen.numel(), width)
        sizes = len(out), len(owners), experts, width, depth, slots_in_a_row
        expert_matmul[lambda given: (len(owners) * triton.cdiv(width, given["BLOCK_SIZE_N"]),)](
            rows, weights, out, slots, owners, *sizes, **config, GROUP_SIZE_M=8
        )
        return out

    gate, value = project(x, up, chosen.shape[1]).chunk(2, dim=1)
    out = project(torch.nn.functional.silu(gate) * value, down, 1)
    return (out.view(*chosen.shape, -1) * shares[:, :, None]).sum(1)


def make_inputs(seed, tokens, E, N, hidden):
    like = {"device": DEVICE, "dtype": torch.float16}
    shares, chosen = torch.rand(tokens, E, device=DEVICE).topk(EXPERTS_FOR_A_TOKEN)
    up = torch.randn(E, 2 * N, hidden, **like) / hidden**0.5
    down = torch.randn(E, hidden, N, **like) / N**0.5
    return torch.randn(tokens, hidden, **like), up, down, chosen, shares.half()


def expected(x, up, down, chosen, shares):
    total = torch.zeros_like(x, dtype=torch.float32)
    for expert in range(len(up)):
        gate, value = (x.float() @ up[expert].float().T).chunk(2, dim=1)
        share = (shares.float() * (chosen == expert)).sum(1, keepdim=True)
        total += share * ((torch.nn.functional.silu(gate) * value) @ down[expert].float().T)
    return total
