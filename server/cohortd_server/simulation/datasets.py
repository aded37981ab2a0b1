"""Image datasets read from local files, and their division among clients. Nothing here downloads."""

import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from cohortd.columns import unknown_name
from cohortd.errors import InvalidRequest
from cohortd_server.simulation.extras import needs_extra

Indices = NDArray[np.int64]

CLASSES = 10
CIFAR10_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CIFAR10_NAMES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_SCALING_STEPS = 2_000
_CIFAR10_RECORD_BYTES = 1 + 3 * 32 * 32


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]
    """Images x height x width x channels."""
    labels: Indices

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices) -> "Images":
        return Images(self.pixels[rows], self.labels[rows])

    def accuracy_by_class(self, predicted: Indices) -> NDArray[np.float64]:
        """A class with no image gets 0."""
        right = np.bincount(self.labels, predicted == self.labels, CLASSES)
        shares: NDArray[np.float64] = right / np.bincount(self.labels, minlength=CLASSES).clip(1)
        return shares


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Images
    test: Images


def load(name: str, path: Path | None = None) -> Dataset:
    """`cifar10` or `fashion-mnist`, from a folder or a tar archive."""
    loaders = {"cifar10": load_cifar10, "fashion-mnist": load_fashion_mnist}
    if name not in loaders:
        raise unknown_name("dataset", name, loaders)
    return loaders[name](path)


def load_cifar10(path: Path | None) -> Dataset:
    """The official binary version, or image files laid out as `train/<class>/*` and `test/<class>/*`."""
    advice = f"download {CIFAR10_URL} and give its path, or give a folder of train/<class>/ and test/<class>/"
    if path is None:
        raise InvalidRequest(f"CIFAR-10 needs a path: {advice}")
    records: dict[str, list[bytes]] = {"train": [], "test": []}
    with _reading(path):
        for name, content in sorted(_files(path)):
            if name.match("data_batch_?.bin") or name.match("test_batch.bin"):
                if not content or len(content) % _CIFAR10_RECORD_BYTES:
                    raise ValueError(f"{name} is cut short")
                records["test" if name.match("test*") else "train"].append(content)
            elif name.parent.parent.name in records and name.parent.name in CIFAR10_NAMES:
                records[name.parent.parent.name].append(_cifar_record(name, content))
        if not all(records.values()):
            raise InvalidRequest(f"{path} lacks CIFAR-10's training or test images: {advice}")
        return Dataset("cifar10", _cifar_images(records["train"]), _cifar_images(records["test"]))


def _cifar_record(name: PurePosixPath, content: bytes) -> bytes:
    """An image file in the official layout: one label byte, then the red, green and blue planes."""
    with needs_extra("simulate"):
        from PIL import Image

    try:
        image = Image.open(io.BytesIO(content))
    except OSError:
        raise ValueError(f"{name} is not an image") from None
    if image.size != (32, 32):
        raise ValueError(f"{name} is {image.width} x {image.height} pixels, not 32 x 32")
    planes = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    return bytes([CIFAR10_NAMES.index(name.parent.name)]) + planes.tobytes()


def _cifar_images(records: list[bytes]) -> Images:
    rows = np.frombuffer(b"".join(records), np.uint8).reshape(-1, _CIFAR10_RECORD_BYTES)
    return _checked(rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, 0])


def load_fashion_mnist(path: Path | None = None) -> Dataset:
    """The four official `*-ubyte.gz` files. The default folder is that of Debian's package."""
    path = path or DEBIAN_FASHION_MNIST
    advice = "install Debian's dataset-fashion-mnist, or give the folder of its four *-ubyte.gz files"
    if not path.exists():
        raise InvalidRequest(f"{path} does not exist: {advice}")
    with _reading(path):
        files = {name.name: content for name, content in _files(path)}

        def body(name: str, header_bytes: int) -> NDArray[np.uint8]:
            if name not in files:
                raise InvalidRequest(f"{path} lacks {name}: {advice}")
            return np.frombuffer(gzip.decompress(files[name]), np.uint8, offset=header_bytes)

        train, test = (
            _checked(
                body(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1),
                body(f"{split}-labels-idx1-ubyte.gz", 8),
            )
            for split in ("train", "t10k")
        )
    return Dataset("fashion-mnist", train, test)


def _checked(pixels: NDArray[np.uint8], labels: NDArray[np.uint8]) -> Images:
    if len(pixels) != len(labels):
        raise ValueError(f"{len(pixels)} images have {len(labels)} labels")
    if labels.max() >= CLASSES:
        raise ValueError(f"a label is {labels.max()}, and there are {CLASSES} classes")
    return Images(pixels.copy(), labels.astype(np.int64))


def _files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The files of a folder or an archive, hidden ones apart. An archive is never unpacked to disk."""
    if path.is_dir():
        for file in path.rglob("[!.]*"):
            if file.is_file():
                yield PurePosixPath(file.relative_to(path).as_posix()), file.read_bytes()
        return
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if member.isfile() and name.match("[!.]*") and (content := archive.extractfile(member)):
                yield name, content.read()
        while archive.fileobj.read(1 << 20):  # The checksum is verified only at the end of the stream.
            pass


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidRequest:
        raise
    except (OSError, EOFError, ValueError, tarfile.TarError, lzma.LZMAError, zlib.error) as error:
        raise InvalidRequest(f"cannot read the dataset at {path}: {error}") from error


def iid_partition(labels: Indices, clients: int, rng: np.random.Generator) -> list[Indices]:
    """Each client's rows: equal shares of a shuffle."""
    _require_samples(len(labels), clients, 1)
    return np.array_split(rng.permutation(len(labels)), clients)


def dirichlet_partition(
    labels: Indices, clients: int, rng: np.random.Generator, alpha: float = 0.1, min_samples: int = 1
) -> list[Indices]:
    """Each client's rows: every class is shared out in Dirichlet(`alpha`) proportions, so sizes differ too.

    A client left with fewer than `min_samples` is topped up from the largest.
    """
    _require_samples(len(labels), clients, min_samples)
    owner = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        owner[rows] = rng.choice(clients, len(rows), p=rng.dirichlet(np.full(clients, alpha)))
    sizes = np.bincount(owner, minlength=clients)
    while (lacking := min_samples - sizes.min()) > 0:
        donor, taker = sizes.argmax(), sizes.argmin()
        moved = min(lacking, sizes[donor] - min_samples)
        owner[rng.choice(np.flatnonzero(owner == donor), moved, replace=False)] = taker
        sizes[[donor, taker]] += [-moved, moved]
    return np.split(np.argsort(owner, kind="stable"), np.cumsum(sizes)[:-1])


def equal_dirichlet_partition(
    labels: Indices, clients: int, rng: np.random.Generator, alpha: float = 0.1
) -> list[Indices]:
    """Each client's rows: equal shares, each with a mix of classes drawn from Dirichlet(`alpha`).

    The mixes are scaled so that together they use up every class, as no image is given twice.
    """
    _require_samples(len(labels), clients, 1)
    sizes = np.bincount(labels, minlength=CLASSES)
    wanted = rng.dirichlet(np.full(CLASSES, alpha), clients) + 1e-9
    for _ in range(_SCALING_STEPS):
        wanted /= wanted.sum(axis=1, keepdims=True)
        wanted *= sizes / wanted.sum(axis=0).clip(1e-30)
    owner = np.empty(len(labels), np.int64)
    for label, size in enumerate(sizes):
        owner[labels == label] = np.searchsorted(wanted[:, label].cumsum(), rng.permutation(size) + 0.5)
    return np.array_split(np.argsort(owner, kind="stable"), clients)


def label_counts(labels: Indices, shards: list[Indices]) -> Indices:
    """Clients x classes."""
    return np.stack([np.bincount(labels[rows], minlength=CLASSES) for rows in shards])


def _require_samples(samples: int, clients: int, each: int) -> None:
    if not 0 < clients * each <= samples:
        raise InvalidRequest(f"{samples} images cannot give {clients} clients at least {each} each")
