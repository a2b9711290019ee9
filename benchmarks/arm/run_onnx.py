"""As run_executorch.cpp, through the toolkit's own runner in its install without torch."""

import os
import sys

import numpy as np

from portion_export import open_model

model, (width, height) = open_model(sys.argv[1]), map(int, sys.argv[2:])
while photo := sys.stdin.buffer.read(width * height * 3):
    pixels = np.frombuffer(photo, np.uint8).reshape(height, width, 3)
    os.getppid()
    outputs = model(pixels)
    os.getppid()
    sys.stdout.buffer.write(b"".join(output.tobytes() for output in outputs.values()))
