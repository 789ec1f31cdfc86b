"""Tests for a pytest under the plugin. Each whose name starts with test_leak must fail."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard

import stepleak

losses = []


@functools.cache
def count_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


def train_one_step():
    model = nn.Linear(64, 64)
    loss = model(torch.ones(64)).sum()
    loss.backward()
    torch.optim.Adam(model.parameters()).step()
    return model, loss.detach()


@pytest.mark.no_leaks
def test_sharded_export():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    mesh = dist.init_device_mesh("cpu", (1,))
    net = nn.Sequential(*(nn.Linear(256, 256) for _ in range(4)))
    for part in (*net, net):
        fully_shard(part, mesh=mesh)
    assert get_model_state_dict(net, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
    dist.destroy_process_group()


@pytest.mark.no_leaks
def test_leak_of_one_scalar():
    losses.append(train_one_step()[1])


def test_leak_in_a_block():
    with stepleak.expect_released():
        count_parameters(train_one_step()[0])


@pytest.mark.no_leaks(collect=False)
def test_leak_until_collected():
    model = nn.Linear(64, 64)
    model.callbacks = [model.forward]


@pytest.mark.no_leaks
def test_earlier_leaks_do_not_count():
    model = train_one_step()[0]
    model.callbacks = [model.forward]


def test_unmarked_tests_are_not_checked():
    losses.append(train_one_step()[1])
