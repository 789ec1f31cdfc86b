import random
import string
import time

import numpy as np
from PIL import Image, ImageDraw, ImageFont

font = ImageFont.load_default(size=18)


def sample():
    letter = random.choice(string.ascii_letters)
    image = Image.new("L", (28, 28), 255)
    ImageDraw.Draw(image).text((6, 2), letter, font=font, fill=0)
    return np.asarray(image, dtype=np.float32) / 255, letter


random.seed(0)
ink = count = 0
deadline = time.monotonic() + 14
while time.monotonic() < deadline:
    pixels, letter = sample()
    ink += 1 - pixels.mean()
    count += 1
print(f"{count} samples, {ink / count:.3f} ink")
