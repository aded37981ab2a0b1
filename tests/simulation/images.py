"""Small datasets, and their files in each format that the simulator reads."""

import gzip
import struct

import numpy as np

from cohortd_server.simulation.datasets import Dataset, Images


def striped(count, side, channels, seed=0):
    """Noise with one bright row, whose height is the label: easy to learn."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count) % 10
    pixels = rng.integers(0, 100, (count, side, side, channels), dtype=np.uint8)
    pixels[np.arange(count), labels * (side // 10)] = 255
    return Images(pixels, labels)


def small_dataset(train=200):
    return Dataset("stripes", striped(train, 16, 1), striped(100, 16, 1, seed=1))


def write_fashion_mnist(folder, train, test):
    for split, images in (("train", train), ("t10k", test)):
        pixels = struct.pack(">4i", 2051, len(images), 28, 28) + images.pixels.tobytes()
        labels = struct.pack(">2i", 2049, len(images)) + bytes(images.labels.tolist())
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels, 1))
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))


def cifar_batch(images):
    """For each image a label byte, then 1,024 red, 1,024 green and 1,024 blue values, row by row."""
    return b"".join(
        bytes([label]) + b"".join(image[:, :, colour].tobytes() for colour in range(3))
        for image, label in zip(images.pixels, images.labels, strict=True)
    )
