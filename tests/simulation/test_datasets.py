import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cohortd import InvalidRequest, Unsupported
from cohortd_server.simulation import datasets
from tests.simulation.images import cifar_batch, striped, write_fashion_mnist

TRAIN, TEST = striped(20, 32, 3), striped(10, 32, 3, seed=1)


def pairs(images):
    return sorted(zip(images.labels.tolist(), map(bytes, images.pixels), strict=True))


@pytest.fixture
def official(tmp_path):
    folder = tmp_path / "data" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for number, rows in enumerate(np.split(np.arange(20), 5), 1):
        (folder / f"data_batch_{number}.bin").write_bytes(cifar_batch(TRAIN.take(rows)))
    (folder / "test_batch.bin").write_bytes(cifar_batch(TEST))
    (folder / "batches.meta.txt").write_text("\n".join(datasets.CIFAR10_NAMES))
    return folder.parent


@pytest.fixture
def pictures(tmp_path):
    for split, images in (("train", TRAIN), ("test", TEST)):
        for number, label in enumerate(images.labels):
            folder = tmp_path / "data" / split / datasets.CIFAR10_NAMES[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images.pixels[number]).save(folder / f"{number}.png")
            (folder / ".DS_Store").write_text("not an image")
    return tmp_path / "data"


@pytest.mark.parametrize("layout", ["official", "pictures"])
@pytest.mark.parametrize("archive", [None, "gztar", "xztar"])
def test_cifar10_is_read_back_exactly(request, tmp_path, layout, archive):
    path = request.getfixturevalue(layout)
    if archive:
        path = tmp_path / shutil.make_archive(tmp_path / "cifar", archive, path)
    loaded = datasets.load("cifar10", path)
    assert (pairs(loaded.train), pairs(loaded.test)) == (pairs(TRAIN), pairs(TEST))


def test_fashion_mnist_is_read_back_exactly(tmp_path):
    train, test = striped(20, 28, 1), striped(10, 28, 1, seed=1)
    write_fashion_mnist(tmp_path, train, test)
    loaded = datasets.load("fashion-mnist", tmp_path)
    assert (pairs(loaded.train), pairs(loaded.test)) == (pairs(train), pairs(test))


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("cifar10", None, "cifar-10-binary.tar.gz"),
        ("cifar10", ".", "lacks CIFAR-10"),
        ("cifar10", "notes.txt", "cannot read the dataset"),
        ("fashion-mnist", "absent", "dataset-fashion-mnist"),
        ("fashion-mnist", ".", "lacks train-images"),
        ("cifar", ".", "cifar10"),
    ],
)
def test_missing_data_is_explained(tmp_path, name, path, message):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InvalidRequest, match=message):
        datasets.load(name, path and tmp_path / path)


@pytest.mark.parametrize("kind", ["gztar", "xztar"])
def test_a_broken_download_is_refused(official, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "cifar", kind, official)
    whole = archive.read_bytes()
    for broken in (whole[: len(whole) // 2], whole[:-9000] + bytes(10) + whole[-8990:]):
        archive.write_bytes(broken)
        with pytest.raises(InvalidRequest, match="cannot read the dataset"):
            datasets.load("cifar10", archive)


def test_a_cut_batch_is_named(official):
    (official / "cifar-10-batches-bin" / "data_batch_2.bin").write_bytes(bytes(4000))
    with pytest.raises(InvalidRequest, match=r"data_batch_2\.bin is cut short"):
        datasets.load("cifar10", official)


def test_an_image_of_the_wrong_size_is_named(pictures):
    Image.new("RGB", (64, 32)).save(pictures / "test" / "cat" / "big.png")
    with pytest.raises(InvalidRequest, match=r"cat/big\.png is 64 x 32"):
        datasets.load("cifar10", pictures)


def test_a_missing_package_names_its_extra(pictures, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(Unsupported, match=r"\.\[simulate\]"):
        datasets.load("cifar10", pictures)


@settings(max_examples=40)
@given(st.integers(1, 50), st.integers(1, 6), st.sampled_from([0.01, 0.1, 10]), st.integers(0, 1000))
def test_partitions_give_each_image_to_one_client(clients, least, alpha, seed):
    labels, rng = np.arange(300) % 10, np.random.default_rng(seed)
    even = datasets.iid_partition(labels, clients, rng)
    skewed = datasets.dirichlet_partition(labels, clients, rng, alpha, least)
    equal = datasets.equal_dirichlet_partition(labels, clients, rng, alpha)
    for shards in (even, skewed, equal):
        assert len(shards) == clients
        assert sorted(np.concatenate(shards)) == list(range(300))
    assert np.ptp([len(rows) for rows in (*even, *equal)]) <= 1
    assert min(map(len, skewed)) >= least


@pytest.mark.parametrize("alpha", [0.1, 1.0])
def test_dirichlet_shares_have_the_known_variance(alpha):
    labels, clients, rng = np.arange(50_000) % 10, 20, np.random.default_rng(0)
    partitions = [datasets.dirichlet_partition(labels, clients, rng, alpha) for _ in range(20)]
    shares = np.array([datasets.label_counts(labels, shards) for shards in partitions]) / 5000
    assert shares.var() == pytest.approx((clients - 1) / clients**2 / (clients * alpha + 1), rel=0.15)


@pytest.mark.parametrize("alpha", [0.1, 1.0])
def test_equal_shares_have_about_a_dirichlet_mix_of_classes(alpha):
    labels, rng = np.arange(50_000) % 10, np.random.default_rng(0)
    mixes = datasets.label_counts(labels, datasets.equal_dirichlet_partition(labels, 50, rng, alpha)) / 1000
    assert (mixes**2).sum(axis=1).mean() == pytest.approx((alpha + 1) / (10 * alpha + 1), rel=0.2)


def test_too_many_clients_are_refused():
    with pytest.raises(InvalidRequest, match="100 images cannot give 7 clients at least 16"):
        datasets.dirichlet_partition(np.arange(100) % 10, 7, np.random.default_rng(0), min_samples=16)
