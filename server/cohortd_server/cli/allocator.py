"""How much freed memory a replica keeps, where the C library is glibc."""

import ctypes
import platform
import threading
import time

import numpy as np

_M_ARENA_MAX = -8
_TRIM_SECONDS = 30


def tune_allocator() -> None:
    """Keep freed memory for a while, as faulting a large request's buffers in each round is slow.

    Call it before any thread starts. In heaps of their own, threads would each keep their most for good.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)
    np.empty(30 << 20, np.uint8)  # glibc keeps up to twice the largest block that it has seen freed

    def give_back() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=give_back, daemon=True).start()
