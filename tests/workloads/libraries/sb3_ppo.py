import copy

import synthetic
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env


class PolicyHistory(BaseCallback):
    def __init__(self):
        super().__init__()
        self.policies = []

    def _on_step(self):
        self.policies.append(copy.deepcopy(self.model.policy.state_dict()))
        return True


callbacks = [EvalCallback(make_vec_env("CartPole-v1"), eval_freq=512, best_model_save_path="best")]
if synthetic.LEAK:
    callbacks.append(PolicyHistory())
environments = make_vec_env("CartPole-v1", n_envs=4, seed=0)
model = PPO("MlpPolicy", environments, n_steps=128, n_epochs=4, seed=0, device="cpu", verbose=1)
model.learn(6144, callback=callbacks)
model.save("ppo")
