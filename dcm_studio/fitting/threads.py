"""Small fits crawl when threads wait on a busy core, and one thread also makes results repeat exactly."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)  # finding the libraries takes longer than an epoch
_lock, _restore = Lock(), ExitStack()
_users, _torch_threads = 0, 1


@contextmanager
def one_thread() -> Iterator[None]:
    """Trainings can overlap, so the first notes the user's settings and the last puts them back."""
    global _users, _torch_threads
    with _lock:
        if not _users:
            _torch_threads = torch.get_num_threads()
            _restore.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users += 1
        torch.set_num_threads(1)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()
                torch.set_num_threads(_torch_threads)
