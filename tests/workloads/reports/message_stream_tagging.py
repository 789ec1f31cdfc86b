"""Serve a rule-based spaCy pipeline over a stream of support messages."""

import random
import time

import spacy

random.seed(0)
nlp = spacy.blank("en")
nlp.add_pipe("sentencizer")
ruler = nlp.add_pipe("entity_ruler")
ruler.add_patterns([{"label": "PRODUCT", "pattern": name} for name in ("router", "modem", "cable")])


def receive(count=8):
    time.sleep(0.01)
    return [
        f"My {random.choice(['router', 'modem', 'phone'])} broke. The order is {random.getrandbits(48):x}, "
        f"and the ticket is T{random.getrandbits(32)}."
        for _ in range(count)
    ]


def handle(messages):
    documents = nlp.pipe(messages)
    return sum(len(document.ents) for document in documents)


for request in range(1, 1101):
    products = handle(receive())
    if request % 25 == 0:
        print("request", request, f"{products} products")
