"""With PYTHONMALLOC=malloc there are no pools, and tracemalloc may be on from the start."""

# hazard-env: PYTHONMALLOC=malloc
# hazard-flags: -X tracemalloc=3
import tracemalloc

blocks = [bytes(100 + i % 900) for i in range(20_000)]
print(tracemalloc.is_tracing(), tracemalloc.get_object_traceback(blocks[0])[-1].lineno)
tracemalloc.stop()
print(len([block * 2 for block in blocks]))
