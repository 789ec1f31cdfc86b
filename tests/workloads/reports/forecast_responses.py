import time

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)


def forecast(history):
    slope, level = np.polyfit(np.arange(len(history)), history, 1)
    hours = pd.date_range("2024-03-01", periods=168, freq="h", tz="UTC")
    return pd.DataFrame({"time": hours, "load": level + slope * np.arange(168)})


sent = 0
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    table = forecast(rng.normal(size=48).cumsum())
    body = table.to_json(orient="records", date_format="iso")
    sent += len(body)
    time.sleep(0.002)
print(sent, "bytes sent")
