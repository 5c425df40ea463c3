"""How the C library hands out large buffers."""

import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for two of its settings


def keep_freed_buffers() -> None:
    """For the next reply or slice. Otherwise the kernel clears fresh pages for each one."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):  # only glibc has it
        set_option(_MMAP_THRESHOLD, 32 << 20)
        set_option(_TRIM_THRESHOLD, 128 << 20)
