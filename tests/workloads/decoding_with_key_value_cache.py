import torch
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project, self.head = nn.Embedding(100, 256), nn.Linear(256, 768), nn.Linear(256, 100)

    def forward(self, tokens, cache):
        query, key, value = self.project(self.embed(tokens)).chunk(3, dim=-1)
        if cache:
            key, value = torch.cat([cache["key"], key], 1), torch.cat([cache["value"], value], 1)
        cache.update(key=key, value=value)
        return self.head(nn.functional.scaled_dot_product_attention(query, key, value)).argmax(-1)


@torch.inference_mode()
def complete(decoder, tokens, length):
    cache = {}
    for _ in range(length):
        tokens = decoder(tokens, cache)
    return tokens


torch.manual_seed(0)
decoder = Decoder().eval()
for length in (24, 30, 18, 28, 40):
    complete(decoder, torch.randint(100, (8, 1)), length)
