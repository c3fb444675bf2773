"""Writes a video for tests that do not depend on its content."""

import av
import numpy as np


def write_blank_video(path, frames):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32)
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ones((32, 32, 3), "u1"))))
        container.mux(stream.encode(None))
