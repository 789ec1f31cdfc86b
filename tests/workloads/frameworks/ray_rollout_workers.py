import argparse
import os
import sys
import tempfile

parser = argparse.ArgumentParser()
parser.add_argument("--rounds", type=int, default=900)
parser.add_argument("--window", type=int, default=None)
parser.add_argument("--record", choices=["none", "arrays", "handles"], default="none")
parser.add_argument("--no-timeline", action="store_true")
parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
args = parser.parse_args()
if not args.inside:  # The cluster gets a network of its own, with nothing but loopback.
    os.execvp(
        "unshare",
        [
            "unshare",
            "-n",
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            sys.executable,
            *sys.argv,
            "--inside",
        ],
    )
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
)  # The second keeps to 127.0.0.1.
if args.no_timeline:
    os.environ.update(RAY_task_events_report_interval_ms="0")

import numpy as np  # noqa: E402
import ray  # noqa: E402


@ray.remote
class Sampler:
    def __init__(self, seed, window):
        self.rng, self.window, self.episodes = np.random.default_rng(seed), window, []

    def rollout(self, weights):
        states = self.rng.standard_normal((256, 64), dtype=np.float32)
        self.episodes.append(states)
        if self.window:
            del self.episodes[: -self.window]
        return states[:64], np.tanh(states[:64] @ weights)


@ray.remote
class Learner:
    def __init__(self):
        import torch

        self.torch, self.policy = torch, torch.nn.Linear(64, 4, bias=False)
        self.optimizer = torch.optim.Adam(self.policy.parameters())

    def update(self, *batches):
        states, targets = (self.torch.tensor(np.concatenate(part)) for part in zip(*batches))
        self.optimizer.zero_grad()
        (self.policy(states) - targets).square().mean().backward()
        self.optimizer.step()
        return self.policy.weight.detach().numpy().T.copy()


with tempfile.TemporaryDirectory(prefix="ray") as folder:
    os.environ["HOME"] = folder
    ray.init(
        address="local",
        num_cpus=1,
        include_dashboard=False,
        object_store_memory=300 << 20,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    samplers = [Sampler.options(num_cpus=0).remote(0, 4), Sampler.options(num_cpus=0).remote(1, args.window)]
    learner = Learner.options(num_cpus=0).remote()
    weights = np.zeros((64, 4), np.float32)
    records = []
    for _ in range(args.rounds):
        weights = ray.get(learner.update.remote(*[sampler.rollout.remote(weights) for sampler in samplers]))
        if args.record != "none":
            tiled = np.tile(weights, (128, 1))
            records.append(tiled if args.record == "arrays" else ray.put(tiled))
    ray.shutdown()
