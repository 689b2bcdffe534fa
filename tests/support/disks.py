"""A disk that fills up."""

import resource
from contextlib import contextmanager


@contextmanager
def files_limited_to(size):
    """As `ulimit -f` does, in bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
