import multiprocessing
import random
import string
import time


class PieceEncoder:
    def __init__(self):
        self.known = {}

    def pieces(self, word):
        if word not in self.known:
            self.known[word] = " ".join(word[i : i + 3] for i in range(0, len(word), 3))
        return self.known[word]

    def encode(self, text):
        return [piece for word in text.split() for piece in self.pieces(word).split()]


def start_worker():
    global encoder
    encoder = PieceEncoder()


def count_pieces(shard):
    time.sleep(0.03)
    rng = random.Random(shard)
    text = " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 14))) for _ in range(400))
    return len(encoder.encode(text))


if __name__ == "__main__":
    with multiprocessing.Pool(2, initializer=start_worker) as pool:
        print(sum(pool.imap(count_pieces, range(820))), "pieces")
