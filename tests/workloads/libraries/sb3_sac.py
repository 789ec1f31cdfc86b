from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import CheckpointCallback

model = SAC(
    "MlpPolicy", "Pendulum-v1", batch_size=64, policy_kwargs={"net_arch": [64, 64]}, seed=0, verbose=1
)
model.learn(700, callback=CheckpointCallback(save_freq=200, save_path="checkpoints"))
