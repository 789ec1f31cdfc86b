import queue
import threading
import time

import numpy as np
import torch
from torch import nn


class Camera(threading.Thread):
    def __init__(self, backlog=4):
        super().__init__(daemon=True)
        self.backlog = backlog
        self.frames = queue.Queue()
        self.running = True

    def run(self):
        rng = np.random.default_rng(0)
        while self.running:
            if self.frames.qsize() > self.backlog:
                time.sleep(0.005)
            self.frames.put(rng.integers(0, 255, (120, 160, 3), dtype=np.uint8))


detector = nn.Sequential(nn.Conv2d(3, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 1, 3)).eval()
camera = Camera()
camera.start()
alerts = 0
with torch.no_grad():
    for _ in range(200):
        frame = torch.from_numpy(camera.frames.get()).permute(2, 0, 1)[None] / 255
        alerts += int(detector(frame).max() > 0.2)
        time.sleep(0.025)
camera.running = False
camera.join()
print(alerts, "alerts")
