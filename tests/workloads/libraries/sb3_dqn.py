import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy


class Catch(gym.Env):
    """Move a paddle under a falling ball, seen as pixels."""

    observation_space = gym.spaces.Box(0, 255, (1, 48, 48), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def screen(self):
        screen = np.zeros((1, 48, 48), np.uint8)
        screen[0, self.height, self.ball] = screen[0, -1, self.paddle] = 255
        return screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.ball, self.paddle = 0, self.np_random.integers(48), 24
        return self.screen(), {}

    def step(self, action):
        self.height += 1
        self.paddle = (self.paddle + int(action) - 1) % 48
        landed = self.height == 47
        return self.screen(), float(landed and abs(self.ball - self.paddle) < 4), landed, False, {}


model = DQN("CnnPolicy", Catch(), buffer_size=50_000, train_freq=16, batch_size=16, seed=0, verbose=1)
model.learn(4000)
print(evaluate_policy(model, model.get_env(), n_eval_episodes=5))
