"""Fills many containers at once, each from its own function. Some have a bound, and some only seem to."""

import asyncio
import collections
import ctypes
import functools
import queue
import random

STEPS = 120
process = ctypes.PyDLL(None)
random.seed(0)
ways = []


def way(container):
    return lambda function: ways.append((function, container))


def item(size=20_000):
    return bytes(size)


class Replay:
    def __init__(self, capacity):
        self.capacity = capacity
        self.memory = []
        self.log = []

    def __len__(self):
        return len(self.memory)


class Ring:
    __slots__ = ("_max_size", "slots")

    def __init__(self, size):
        self._max_size = size
        self.slots = [None] * size

    def push(self, position, value):
        self.slots[position % self._max_size] = value

    def sample(self):
        return random.choice(self.slots)


class WeighingCache:
    def __init__(self, size):
        self.__maxsize = size
        self.__currsize = 0
        self.__data = {}

    def __len__(self):
        return len(self.__data)

    def put(self, key, value):
        self.__data[key] = value
        self.__currsize += len(value)


class Recent(collections.OrderedDict):
    maxsize = 900


class Trainer:
    def __init__(self):
        self.buffer_size = 1000
        self.outputs = []


class Texts:
    def __init__(self):
        self.max_len = 1000
        self.encoded = []

    def __len__(self):
        return 0


class Link:
    def __init__(self, previous=None):
        self.previous = previous
        self.data = item()


def with_dict(instance):
    vars(instance)
    return instance


@way(collections.deque(maxlen=1000))
def in_deque(window, step):
    window.append((item(), step))


@way(functools.lru_cache(maxsize=500)(lambda step: item()))
def in_lru_cache(cached, step):
    cached(step)


@way(queue.Queue(maxsize=300))
def in_queue(waiting, step):
    waiting.put(item())


@way(asyncio.Queue(maxsize=400))
def in_async_queue(waiting, step):
    waiting.put_nowait(item())


@way(Replay(2000))
def in_replay(replay, step):
    replay.memory.append(item())


@way(with_dict(Replay(2500)))
def in_replay_with_dict(replay, step):
    replay.memory.append(item())


@way(Ring(600))
def in_empty_slots(ring, step):
    ring.push(step, item())


@way(WeighingCache(700 * 20_000))
def in_weighing_cache(cache, step):
    cache.put(step, item())


@way(Recent())
def in_dict_subclass(recent, step):
    recent[step] = item()


@way([collections.deque(maxlen=200) for _ in range(4)])
def in_fixed_windows(windows, step):
    windows[step % 3].append(item())


@way(collections.deque(maxlen=STEPS))
def full_at_the_end(window, step):
    window.append(item())


@way((collections.deque(maxlen=800), []))
def with_a_batch_drawn(both, step):
    window, batch = both
    window.append(item())
    batch.clear()
    batch.extend(random.sample(list(window), len(window) // 2))


@way(collections.deque(maxlen=850))
def with_columns_drawn(window, step):
    global observations
    window.append((item(), step))
    observations, _ = zip(*random.choices(window, k=32), strict=True)


@way((collections.deque(maxlen=100), []))
def in_episodes(both, step):
    episodes, running = both
    running.append(item())
    if step % 4 == 3:
        episodes.append(running.copy())
        running.clear()


@way(collections.deque())
def in_endless_deque(window, step):
    window.append(item())


@way(functools.cache(lambda step: item()))
def in_endless_cache(cached, step):
    cached(step)


@way(queue.Queue())
def in_endless_queue(waiting, step):
    waiting.put(item())


@way(Replay(STEPS * 3 // 4))
def never_evicted(replay, step):
    replay.memory.append(item())


@way(Replay(1000))
def beside_a_full_buffer(replay, step):
    replay.memory = replay.memory or list(range(replay.capacity))
    replay.log.append(item())


@way(Trainer())
def in_no_container_class(trainer, step):
    trainer.outputs.append(item())


@way(Texts())
def under_a_sequence_length(texts, step):
    texts.encoded.append(item())


@way(collections.deque([[] for _ in range(3)], maxlen=1000))
def in_growing_items(window, step):
    window[step % 3].append(item())


@way(collections.deque([b""] * 3, maxlen=1000))
def in_rebuilt_items(window, step):
    window[step % 3] = item(20_000 * (step + 1) // 3)


@way(collections.deque(maxlen=1000))
def in_ever_larger_items(window, step):
    window.append(item(20_000 + 2000 * step))


@way(collections.defaultdict(lambda: collections.deque(maxlen=1000)))
def in_ever_more_windows(windows, step):
    windows[step // 4].append(item())


@way((collections.deque(maxlen=1000), {"all": []}))
def in_a_list_too(both, step):
    both[0].append(item())
    both[1]["all"].append(both[0][-1])


@way((collections.deque(maxlen=1000), []))
def from_a_line_that_also_leaks(both, step):
    both[step % 5 == 0].append(item())


@way(collections.deque([None], maxlen=1000))
def in_a_chain(window, step):
    window.append(Link(window[-1]))


@way(collections.deque(maxlen=1000))
def with_a_lost_reference(window, step):
    window.append(item())
    process.Py_IncRef(ctypes.py_object(window[-1]))


# Each gets a name, so that no two have paths that read alike.
globals().update({f"{function.__name__}_holder": container for function, container in ways})
for step in range(STEPS):
    for function, container in ways:
        function(container, step)
    process.stepleak_step()
