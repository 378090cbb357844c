"""Find the edges in a photograph, and time that beside NumPy.

python examples/edges.py [photo] [--output edges.png]
"""

import argparse
import time

import matplotlib.cbook
import matplotlib.image
import numpy as np

import lazytensor as lt


def blur(image):
    """A 3 x 3 Gaussian blur, which trims a pixel from each side."""
    rows = image[:-2] + 2 * image[1:-1] + image[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def edges(xp, photo):
    """The strength of the edge at each pixel. `xp` is numpy or lazytensor."""
    grey = photo.astype(xp.float32)
    if grey.ndim == 3:
        grey = 0.299 * grey[..., 0] + 0.587 * grey[..., 1] + 0.114 * grey[..., 2]
    grey = (grey - grey.min()) / xp.maximum(grey.max() - grey.min(), 1e-6)
    smooth = blur(xp.pad(grey, 2, mode="edge"))
    down = smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    across = smooth[1:-1, 2:] - smooth[1:-1, :-2]
    return xp.sqrt(down**2 + across**2)


def timed(function):
    """What a function returns, and the milliseconds that it took."""
    start = time.perf_counter()
    value = function()
    return value, 1000 * (time.perf_counter() - start)


def repeated(function, seconds=2):
    """The last value of many calls, and the median time of the last five."""
    times, stop = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < stop:
        value, milliseconds = timed(function)
        times.append(milliseconds)
    return value, np.median(times[-5:])


def main():
    parser = argparse.ArgumentParser(description="Find the edges in a photograph.")
    parser.add_argument("photo", nargs="?", help="an image file (default: one from matplotlib)")
    parser.add_argument("--output", default="edges.png", help="where to save the picture")
    options = parser.parse_args()
    path = options.photo or matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    try:
        photo = matplotlib.image.imread(path)
    except (OSError, SyntaxError) as error:
        parser.error(f"can't read {path} as an image: {error}")

    tensor = lt.asarray(photo)
    strength = edges(lt, tensor)
    middle = (strength.shape[0] // 2, strength.shape[1] // 2)
    print(f"pixel {middle} of {strength.shape}: {strength.read_value(middle):.6f}")
    print(f"kernels launched so far: {lt.stats().launches}")

    def run():
        buffer = edges(lt, tensor).enqueue()
        buffer.wait()
        return buffer

    # A one-off never waits for a compiler. Work that repeats moves to a faster platform.
    buffer, milliseconds = timed(run)
    print(f"first run:  {milliseconds:7.2f} ms on {buffer.platform.name}")
    buffer, milliseconds = repeated(run)
    print(f"in a loop:  {milliseconds:7.2f} ms on {buffer.platform.name}")
    expected, milliseconds = repeated(lambda: edges(np, photo), seconds=0.2)
    print(f"NumPy:      {milliseconds:7.2f} ms")
    print(f"largest difference from NumPy: {np.abs(buffer.numpy() - expected).max():.1e}")

    matplotlib.image.imsave(options.output, buffer.numpy(), cmap="gray", vmin=0, vmax=0.4)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
