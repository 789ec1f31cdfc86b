"""Trains a new head in each step, with several optimizers, each from its own function."""

import ctypes

import torch
from torch import nn

STEPS, HEADS = 60, 200
process = ctypes.PyDLL(None)


def make_heads(count):
    return nn.ModuleList(nn.Linear(128, 64, bias=False) for _ in range(count))


def backward(head):
    head(torch.ones(128)).sum().backward()


class Remembering(torch.optim.SGD):
    def step(self):
        weight = self.param_groups[0]["params"][0]
        self.state[weight].setdefault("history", []).append(weight.detach().clone())


lazy_heads, zeroed_heads, added_heads, remembered_heads = map(make_heads, (HEADS, HEADS, 1, HEADS))
lazy = torch.optim.Adam(lazy_heads.parameters())
zeroed = torch.optim.SGD(zeroed_heads.parameters(), lr=1e-3)
extended = torch.optim.Adam(added_heads.parameters())
remembering = Remembering(remembered_heads.parameters(), lr=1e-3)
stale = torch.optim.Adam(make_heads(HEADS).parameters())


def state_at_first_use(step):
    backward(lazy_heads[step])
    lazy.step()
    lazy.zero_grad()


def gradients_at_first_use(step):
    backward(zeroed_heads[step])
    zeroed.step()
    zeroed.zero_grad(set_to_none=False)


def state_of_new_parameters(step):
    backward(added_heads[-1])
    extended.step()
    extended.zero_grad()


def add_parameters(step):
    added_heads.extend(make_heads(1))
    extended.add_param_group({"params": added_heads[-1].parameters()})


def state_that_grows(step):
    remembering.step()


def state_of_replaced_parameters(step):
    stale.state[torch.ones(1)]["average"] = torch.zeros(128, 64)


for step in range(STEPS):
    state_at_first_use(step)
    gradients_at_first_use(step)
    add_parameters(step)
    state_of_new_parameters(step)
    state_that_grows(step)
    state_of_replaced_parameters(step)
    process.stepleak_step()
