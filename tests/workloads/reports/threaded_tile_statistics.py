import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np


def read_tile(index):
    time.sleep(0.04)
    return np.random.default_rng(index).random((3, 128, 128), dtype=np.float32)


def channel_means(count):
    total = np.zeros(3)
    with ThreadPoolExecutor(max_workers=2) as pool:
        jobs = [pool.submit(read_tile, index) for index in range(count)]
        for job in as_completed(jobs):
            total += job.result().mean(axis=(1, 2))
    return total / count


print(channel_means(680))
