"""Python's garbage collector, for work on many sessions."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLDS = 200_000, 5, 5


@contextmanager
def infrequent_gc() -> Iterator[None]:
    """A batch is a million objects with few cycles, which the collector would otherwise walk again and again."""
    before = gc.get_threshold()
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
