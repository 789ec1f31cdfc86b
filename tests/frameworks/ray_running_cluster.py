"""Follows the recipe for a cluster that is already up. usage: ray_running_cluster.py STEPLEAK keep|drop"""

import json
import os
import subprocess
import sys

import lone_ray


def drive(mode):
    import ray

    @ray.remote
    class Scorer:
        def __init__(self):
            self.scores = []

        def score(self):
            import ctypes

            self.scores = self.scores if mode == "keep" else []
            self.scores.append(bytes(50_000))
            ctypes.CDLL(None).stepleak_step()

    ray.init(_node_ip_address="127.0.0.1")
    scorer = Scorer.remote()
    for _ in range(200):
        ray.get(scorer.score.remote())


if sys.argv[1] == "driver":
    drive(sys.argv[2])
else:
    with lone_ray.started() as cluster:
        variables = {
            "LD_PRELOAD": subprocess.check_output([sys.argv[1], "lib"], text=True).strip(),
            "STEPLEAK_DIR": os.path.abspath("dump"),
            "STEPLEAK_RUN": "trial-1",
        }
        # This is how `ray job submit --runtime-env-json` starts a driver.
        submitted = {
            "RAY_ADDRESS": cluster.get_runtime_context().gcs_address,
            "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"env_vars": variables}}),
        }
        command = [sys.executable, __file__, "driver", sys.argv[2]]
        subprocess.run(command, env=os.environ | variables | submitted, check=True)
