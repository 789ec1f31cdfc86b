import random
import time

from tokenizers import Tokenizer, models, normalizers, trainers

random.seed(0)
WORDS = ["".join(random.choices("etaoinshrdlu", k=random.randint(2, 8))) for _ in range(2000)]

tokenizer = Tokenizer(models.BPE())
tokenizer.normalizer = normalizers.Replace(" ", "_")
tokenizer.train_from_iterator(
    [f" {word}" for word in WORDS], trainers.BpeTrainer(vocab_size=500, show_progress=False)
)

tokens = 0
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    document = " ".join(random.choices(WORDS, k=500))
    tokens += len(tokenizer.encode(document))
    time.sleep(0.01)
print(tokens, "tokens")
