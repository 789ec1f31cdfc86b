import time

import numpy as np
import supervision as sv

LANES = 12


def detect(frame):
    lanes = np.arange(LANES)
    age = frame + lanes
    left = 400.0 * (age // 6 % 8) + 2 * (age % 6)
    top = 100.0 * lanes
    boxes = np.stack([left, top, left + 80, top + 50], axis=1)
    return sv.Detections(xyxy=boxes, confidence=np.full(LANES, 0.9), class_id=np.zeros(LANES, dtype=int))


tracker = sv.ByteTrack(lost_track_buffer=5)
frame = newest = 0
deadline = time.monotonic() + 13
while time.monotonic() < deadline:
    vehicles = tracker.update_with_detections(detect(frame))
    newest = max([newest, *vehicles.tracker_id])
    frame += 1
print(newest, "vehicles in", frame, "frames")
