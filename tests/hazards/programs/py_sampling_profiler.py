"""A sampling profiler's signal comes at any moment, inside a hook too, and finds only the job's frames."""

import signal

files = set()


def sample(_number, frame):
    while frame:
        files.add(frame.f_code.co_filename)
        frame = frame.f_back


signal.signal(signal.SIGPROF, sample)
signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
total = sum(len(bytes(i % 40_000)) for i in range(100_000))
signal.setitimer(signal.ITIMER_PROF, 0)
print(total, files == {__file__})
