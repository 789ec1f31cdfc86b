"""Jobs for a real GPU. usage: gpu_jobs.py JOB. Each prints what it measured as JSON."""

import json
import os
import sys
import tempfile

MIB = 1 << 20


def small_training():
    import torch

    net = torch.nn.Linear(256, 256).cuda()
    adam = torch.optim.Adam(net.parameters())

    def backward():
        net(torch.randn(8, 256, device="cuda")).square().mean().backward()

    return torch, net, adam, backward


def cap(torch, size):
    torch.cuda.set_per_process_memory_fraction(size / torch.cuda.get_device_properties(0).total_memory)


def bytes_of(torch, size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def count_blocks():
    """Keeps gradients, with scratch tensors of many sizes, and notes PyTorch's counts after each update."""
    torch, net, adam, backward = small_training()
    kept, seen = [], []
    for step in range(40):
        backward()
        kept.append(net.weight.grad)
        scratch = [bytes_of(torch, (step * 7919 * size) % (48 * MIB) + 1) for size in (1, 97, 1201)]
        del scratch[step % 3]
        if step % 9 == 8:
            torch.cuda.empty_cache()
        adam.step()
        stats = torch.cuda.memory_stats()
        seen.append(
            [stats[f"{name}_bytes.all.current"] for name in ("allocated", "reserved", "inactive_split")]
        )
        adam.zero_grad()
    return seen


def capture_a_whole_step():
    torch, net, _, backward = small_training()
    adam = torch.optim.Adam(net.parameters(), capturable=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            backward()
            adam.step()
            adam.zero_grad()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        backward()
        adam.step()
    before = net.weight.clone()
    graph.replay()
    return not torch.equal(before, net.weight)


def keep_graphs():
    """Keeps two graphs of three, and notes the free bytes of the private pools after each update."""
    torch, _, adam, backward = small_training()
    batch = torch.randn(1024, 1024, device="cuda")
    kept, seen = [], []
    for step in range(24):
        kept.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(kept[-1]):
            batch.add_((batch * 2 + 1).tanh())
        kept[-1].replay()
        if step % 3 == 2:
            torch.cuda.synchronize()
            kept.pop()
        backward()
        adam.step()
        pools = {graph.pool() for graph in kept}
        private = [segment for segment in torch.cuda.memory_snapshot() if segment["segment_pool_id"] in pools]
        seen.append(sum(segment["total_size"] - segment["allocated_size"] for segment in private))
    return seen


def run_out_by_leak():
    torch, _, adam, backward = small_training()
    cap(torch, 1024 * MIB)
    kept = []
    while True:
        backward()
        kept.append(bytes_of(torch, 16 * MIB))
        bytes_of(torch, 300 * MIB)
        adam.step()


def run_out_by_step():
    torch, _, adam, backward = small_training()
    cap(torch, 1024 * MIB)
    for step in range(40):
        backward()
        activations = [bytes_of(torch, 32 * MIB) for _ in range(64 if step == 30 else 8)]
        del activations
        adam.step()


def run_out_by_fragments():
    torch, _, adam, backward = small_training()
    cap(torch, 1024 * MIB)
    backward()
    adam.step()
    pairs = []
    for _ in range(14):
        bytes_of(torch, 64 * MIB)
        pairs.append((bytes_of(torch, 2 * MIB), bytes_of(torch, 62 * MIB)))
    kept = [small for small, _ in pairs]
    del pairs
    return len(kept), len(bytes_of(torch, 200 * MIB))


def profile():
    torch, _, adam, backward = small_training()
    with torch.profiler.profile(profile_memory=True) as profiler:
        backward()
        adam.step()
        torch.cuda.synchronize()
    events = profiler.events()
    return {
        "kernels": sum(event.device_type == torch.autograd.DeviceType.CUDA for event in events),
        "memory": sum(event.self_device_memory_usage != 0 for event in events),
    }


def profile_from_the_start():
    """The profiler subscribes to CUPTI before the first allocation."""
    import ctypes

    import torch

    callback = ctypes.CFUNCTYPE(None)(lambda: None)
    cupti = ctypes.CDLL(f"libcupti.so.{torch.version.cuda.split('.')[0]}")
    assert cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), callback, None) == 0
    return len(bytes_of(torch, 64 * MIB))


def use_nccl():
    torch, net, *_ = small_training()
    distributed = torch.distributed
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("nccl", init_method=f"file://{folder}/store", rank=0, world_size=1)
        distributed.all_reduce(net.weight.data)
        torch.cuda.synchronize()
        distributed.destroy_process_group()


def use_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax.numpy

    return float((jax.numpy.ones((2048, 2048)) + 1).sum())


def use_cupy():
    import cupy

    return float(sum(cupy.ones(size * MIB).sum() for size in (1, 2, 4)))


def train_on_new_lengths(torch, net, loss_for):
    sgd = torch.optim.SGD(net.parameters(), lr=1e-3)
    for step in range(40):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_for(100 + step * 37 % 400)
        loss.backward()
        sgd.step()
        sgd.zero_grad()


def vary_lengths_of_audio():
    import torch

    net = torch.nn.Sequential(
        torch.nn.Conv1d(201, 64, 5), torch.nn.AdaptiveAvgPool1d(8), torch.nn.Linear(8, 4)
    ).cuda()
    window = torch.hann_window(400, device="cuda")

    def loss_for(frames):
        sound = torch.randn(4, 160 * frames, device="cuda")
        return net(torch.stft(sound, 400, 160, window=window, return_complex=True).abs()).mean()

    train_on_new_lengths(torch, net, loss_for)


def vary_lengths_of_attention():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    net = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        train_on_new_lengths(
            torch, net, lambda length: net(torch.randn(4, length, 256, device="cuda")).mean()
        )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
