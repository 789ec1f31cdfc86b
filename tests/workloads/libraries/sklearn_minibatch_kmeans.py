import time

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import IncrementalPCA
from sklearn.feature_extraction.image import extract_patches_2d

rng = np.random.RandomState(0)
pca = IncrementalPCA(32)
kmeans = MiniBatchKMeans(81, random_state=rng)
deadline = time.monotonic() + 13
while time.monotonic() < deadline:
    patches = extract_patches_2d(rng.rand(128, 128), (12, 12), max_patches=2000, random_state=rng)
    patches = patches.reshape(len(patches), -1)
    kmeans.partial_fit(pca.partial_fit(patches).transform(patches))
print(kmeans.n_steps_, kmeans.inertia_)
