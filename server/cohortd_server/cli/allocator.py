"""How much freed memory a replica keeps, where the C library is glibc."""

import ctypes
import threading

import numpy as np

_TRIM_SECONDS = 30


def keep_freed_memory_briefly(stop: threading.Event) -> None:
    """Faulting a large request's buffers in each round is slow, but each thread keeps its own for good."""
    np.empty(30 << 20, np.uint8)  # glibc keeps up to twice the largest block that it has seen freed
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):

        def give_back() -> None:
            while not stop.wait(_TRIM_SECONDS):
                trim(0)

        threading.Thread(target=give_back, daemon=True).start()
