"""How libraries say that memory has run out. By their words, so that none need be imported."""

import re

_SIGNS = re.compile(
    "|".join(
        [
            r"MemoryError\b",  # Python's, NumPy's, and OutOfMemoryError of PyTorch, CuPy and Java.
            r"\bout of (host |device )?memory",
            r"can(no|')t allocate memory",  # ENOMEM, and PyTorch on the host.
            r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|_STATUS_ALLOC_FAILED",
            r"CL_OUT_OF_HOST_MEMORY|MEM_OBJECT_ALLOCATION_FAILURE",
            r"std::bad_alloc|memory allocation of \d+ bytes failed|OOM when allocating",
        ]
    ),
    re.IGNORECASE,
)


def speaks_of_no_memory(text: str) -> bool:
    return _SIGNS.search(text) is not None


def is_out_of_memory(error: BaseException) -> bool:
    """Whether this error says so, or one that it was raised from."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        if isinstance(cause, MemoryError) or speaks_of_no_memory(f"{type(cause)}: {cause}"):
            return True
        seen.append(cause)
        cause = cause.__cause__
    return False
