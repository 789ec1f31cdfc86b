import torch
from torch import nn


class Server:
    def __init__(self):
        self.model = nn.GRU(32, 256, num_layers=2).eval()
        self.states = {}

    @torch.no_grad()
    def answer(self, session, tokens):
        output, self.states[session] = self.model(tokens, self.states.get(session))
        return output[-1].argmax().item()


def serve():
    server = Server()
    for request in range(120):
        server.answer(f"session-{request // 2}", torch.randn(3, 16, 32))


torch.manual_seed(0)
serve()
