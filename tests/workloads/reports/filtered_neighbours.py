import time

import faiss
import numpy as np

rng = np.random.default_rng(0)
index = faiss.IndexFlatL2(32)
index.add(rng.random((20_000, 32), dtype=np.float32))


def recommend(query, allowed):
    selector = faiss.IDSelectorBatch(allowed)
    options = faiss.SearchParameters()
    options.sel = selector
    return index.search(query, 5, params=options)[1][0]


served = 0
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    in_stock = rng.choice(20_000, 2000, replace=False)
    served += len(recommend(rng.random((1, 32), dtype=np.float32), in_stock))
    time.sleep(0.01)
print(served, "items served")
