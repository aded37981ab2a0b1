import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cohortd import InvalidRequest
from cohortd_server.simulation import cnn
from cohortd_server.simulation.checkpoints import Checkpoint
from cohortd_server.simulation.cnn import FedAvg, LocalTraining
from cohortd_server.simulation.paper.federated import train
from cohortd_server.simulation.paper.methods import METHODS, Arena
from cohortd_server.simulation.paper.world import World
from tests.simulation.images import small_dataset

DATASET = small_dataset()


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(cnn, "DEVICE", torch.device("cpu"))


def test_local_training_is_torchs_sgd(monkeypatch):
    monkeypatch.setattr(cnn, "MIXED_PRECISION", False)
    model = FedAvg(DATASET, 0, LocalTraining(batch_size=200, epochs=3))
    reference = cnn.build_cnn(16, 16, 1, torch.nn.Identity())
    reference.load_state_dict(dict(zip(reference.state_dict(), model.weights, strict=True)))
    optimiser = torch.optim.SGD(reference.parameters(), lr=0.005)
    pixels = DATASET.train.pixels
    inputs = torch.tensor((pixels - pixels.mean()) / pixels.std()).float().permute(0, 3, 1, 2)
    losses = []
    for _ in range(3):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(reference(inputs), torch.tensor(DATASET.train.labels))
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

    update = model.train(DATASET.train)

    torch.testing.assert_close(update.weights, list(reference.parameters()))
    assert update.loss == pytest.approx(np.mean(losses), rel=1e-4)


def test_updates_are_averaged_by_samples_held():
    model = FedAvg(DATASET, 0)
    before = [layer.clone() for layer in model.weights]
    small, large = (model.train(DATASET.train.take(rows)) for rows in np.split(np.arange(40), [10]))
    model.aggregate([])
    torch.testing.assert_close(model.weights, before)

    model.aggregate([small, large])

    expected = [0.25 * a + 0.75 * b for a, b in zip(small.weights, large.weights, strict=True)]
    torch.testing.assert_close(model.weights, expected)


def test_fedavg_learns():
    model = FedAvg(DATASET, 0)
    assert model.evaluate().overall < 0.3
    for _ in range(4):
        model.aggregate([model.train(DATASET.train.take(rows)) for rows in np.split(np.arange(200), 2)])
    accuracy = model.evaluate()
    assert accuracy.overall > 0.8
    assert accuracy.by_class.mean() == pytest.approx(accuracy.overall)


def test_dropout_keeps_the_mean_and_rests_in_tests():
    dropout, ones = cnn.Dropout(0.2, np.random.default_rng(0)), torch.ones(100, 1000)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert dropout.eval()(ones) is ones


class MetaAsGpu(TorchDispatchMode):
    """As on a GPU, only a copy may cross devices. What is copied back is zeros: meta tensors hold nothing."""

    def __init__(self):
        super().__init__()
        self.convolved_on = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, aten = kwargs or {}, torch.ops.aten
        devices = {each.device.type for each in tree_leaves(args) if isinstance(each, torch.Tensor)}
        assert len(devices) <= 1 or operation is aten.copy_.default, operation
        if "convolution" in operation.name():
            self.convolved_on |= devices
        if operation is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return (
                torch.zeros(args[0].shape, dtype=args[0].dtype)
                if args[0].is_meta
                else operation(*args, **kwargs)
            )
        return operation(*args, **kwargs)


def test_the_network_runs_on_another_device_and_its_results_come_back(monkeypatch):
    monkeypatch.setattr(cnn, "DEVICE", torch.device("meta"))
    with MetaAsGpu() as mode:
        model = FedAvg(DATASET, 0, LocalTraining(max_steps=2, dropout=0.5))
        model.aggregate([model.train(DATASET.train)])
        model.load(model.save())
        model.assign(cnn.flatten(model.weights))
        predicted = model.predict(DATASET.test.pixels)
    assert mode.convolved_on == {"meta"}
    assert predicted.shape == DATASET.test.labels.shape


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    rounds = Arena(None, None, tmp_path).play(METHODS["fedavg"], World(0, count=1), 4)
    schedule, shards = rounds, [np.arange(at, at + 20) for at in range(50)]
    whole, resumed = Checkpoint(tmp_path / "whole"), Checkpoint(tmp_path / "resumed")
    steps = []

    train(DATASET, shards, schedule, 0, 0.5, whole, lambda _: None)
    train(DATASET, shards, schedule[:2], 0, 0.5, resumed, lambda _: None)
    trained = train(DATASET, shards, schedule, 0, 0.5, resumed, steps.append)

    assert resumed.path.read_bytes() == whole.path.read_bytes()
    assert steps == [2, 1, 1]
    assert [round_.clients for round_ in trained] == [[*a.completed, *b.completed] for a, b in schedule]


def test_a_damaged_checkpoint_is_named(tmp_path):
    checkpoint = Checkpoint.of(tmp_path, "run", 1)
    checkpoint.path.write_bytes(b"\xc1")
    with pytest.raises(InvalidRequest, match=f"{checkpoint.path.name} is damaged"):
        checkpoint.load(list[float])
