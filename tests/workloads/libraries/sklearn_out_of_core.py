import itertools
import time

import synthetic
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB

vectorizer = HashingVectorizer(n_features=2**18, alternate_sign=False)
classifiers = [SGDClassifier(random_state=0), MultinomialNB(alpha=0.01)]


def minibatch(seed):
    rows = list(synthetic.reviews(1000, seed))
    return vectorizer.transform(row["text"] for row in rows), [row["label"] for row in rows]


test = minibatch(0)
history = []
deadline = time.monotonic() + 13
for seed in itertools.count(1):
    features, labels = minibatch(seed)
    for classifier in classifiers:
        classifier.partial_fit(features, labels, classes=[0, 1])
    history.append([classifier.score(*test) for classifier in classifiers])
    if time.monotonic() > deadline:
        break
print(len(history), history[-1])
