"""FedAvg on a CNN of three convolutions. The simulator's only importer of torch: import it on demand."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortd_server.simulation.datasets import CLASSES, Dataset, Images
from cohortd_server.simulation.extras import needs_extra

with needs_extra("rl"):
    import torch
    from torch import Tensor, nn

WIDTHS = (16, 32, 64)
EVALUATION_BATCH = 100
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
"""Where the network runs. Weights outside it, and all random draws, stay on the CPU."""
MIXED_PRECISION = torch.cpu._is_avx512_bf16_supported()
"""On a CPU only. Weights stay in float32. Without the processor's help, bfloat16 is the slower of the two."""


@dataclass(frozen=True)
class LocalTraining:
    """Plain SGD on a client. The defaults are the RL-CRP paper's."""

    batch_size: int = 16
    epochs: int = 5
    learning_rate: float = 0.005
    max_steps: int | None = None
    dropout: float = 0.0
    """Before the last layer. Long runs overfit without it."""


@dataclass(frozen=True)
class Update:
    """What one client sends back. Losses are over every sample that it trained on."""

    weights: list[Tensor]
    num_samples: int
    loss: float
    rms_loss: float


@dataclass(frozen=True)
class Accuracy:
    overall: float
    by_class: NDArray[np.float64]


class Dropout(nn.Module):
    """Its masks come from numpy, which is quicker than torch on a CPU and gives every device the same."""

    def __init__(self, share: float, rng: np.random.Generator) -> None:
        super().__init__()
        self._share, self._rng = share, rng

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self._share):
            return values
        kept = self._rng.random(values.shape, np.float32) >= self._share
        return values * torch.from_numpy(kept / np.float32(1 - self._share)).to(values)


def build_cnn(height: int, width: int, channels: int, dropout: nn.Module) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in zip((channels, *WIDTHS), WIDTHS, strict=False):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight)  # Torch's default learns slowly at a rate of 0.005.
        # Pooling before the ReLU gives the same function as after it, on a quarter of the values.
        layers += [convolution, nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    features = WIDTHS[-1] * (height // 8) * (width // 8)
    return nn.Sequential(*layers, nn.Flatten(), dropout, nn.Linear(features, CLASSES))


def flatten(weights: Sequence[Tensor]) -> NDArray[np.float32]:
    return torch.cat([layer.reshape(-1) for layer in weights]).numpy()


class FedAvg:
    """One server's model: `train` each client from it, then `aggregate` the updates that arrived."""

    def __init__(self, dataset: Dataset, seed: int, local: LocalTraining | None = None) -> None:
        self.local = local or LocalTraining()
        self._rng = np.random.default_rng(seed)
        sample = dataset.train.pixels[:: len(dataset.train) // 1000 + 1]
        self._mean, self._deviation = float(sample.mean()), float(sample.std())
        self._test = dataset.test
        height, width, channels = sample.shape[1:]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._model = build_cnn(height, width, channels, Dropout(self.local.dropout, self._rng))
        self._model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters: list[Tensor] = list(self._model.parameters())
        self.weights = self._snapshot()

    def train(self, images: Images) -> Update:
        """Train a copy of the global model on one client's images."""
        self._restore(training=True)
        inputs, labels = self._inputs(images.pixels), torch.from_numpy(images.labels).to(DEVICE)
        shuffles = np.array([self._rng.permutation(len(images)) for _ in range(self.local.epochs)])
        orders = torch.from_numpy(shuffles).to(DEVICE)
        batches = [batch for order in orders for batch in torch.split(order, self.local.batch_size)]
        steps = [self._step(inputs[rows], labels[rows]) for rows in batches[: self.local.max_steps]]
        losses = torch.cat(steps).cpu()
        return Update(
            self._snapshot(), len(images), losses.mean().item(), losses.square().mean().sqrt().item()
        )

    def aggregate(self, updates: Sequence[Update]) -> None:
        """Average in proportion to samples held. With no update, the model stays as it is."""
        if updates:
            sizes = torch.tensor([update.num_samples for update in updates], dtype=torch.float32)
            layers = zip(*(update.weights for update in updates), strict=True)
            self.weights = [torch.tensordot(sizes / sizes.sum(), torch.stack(layer), 1) for layer in layers]

    def evaluate(self) -> Accuracy:
        """The global model on the test set."""
        predicted = self.predict(self._test.pixels)
        return Accuracy(
            float(np.mean(predicted == self._test.labels)), self._test.accuracy_by_class(predicted)
        )

    def predict(self, pixels: NDArray[np.uint8]) -> NDArray[np.int64]:
        self._restore(training=False)
        with torch.no_grad():
            batches = torch.split(self._inputs(pixels), EVALUATION_BATCH)
            return torch.cat([self._logits(batch).argmax(1) for batch in batches]).cpu().numpy()

    def assign(self, flat: NDArray[np.float32]) -> None:
        """Take the global weights from an array that `flatten` made."""
        parts = torch.split(torch.from_numpy(flat), [layer.numel() for layer in self.weights])
        self.weights = [part.reshape(layer.shape) for part, layer in zip(parts, self.weights, strict=True)]

    def save(self) -> bytes:
        """All that `load` needs to carry on as if there had been no break."""
        saved = io.BytesIO()
        torch.save((self.weights, self._rng.bit_generator.state), saved)
        return saved.getvalue()

    def load(self, saved: bytes) -> None:
        self.weights, self._rng.bit_generator.state = torch.load(io.BytesIO(saved), weights_only=True)

    def _step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        losses = nn.functional.cross_entropy(self._logits(inputs), labels, reduction="none")
        gradients = torch.autograd.grad(losses.mean(), self._parameters)
        with torch.no_grad():
            torch._foreach_add_(self._parameters, gradients, alpha=-self.local.learning_rate)
        return losses.detach()

    def _inputs(self, pixels: NDArray[np.uint8]) -> Tensor:
        return torch.from_numpy(pixels).to(DEVICE).float().sub_(self._mean).div_(self._deviation)

    def _logits(self, inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=MIXED_PRECISION):
            logits: Tensor = self._model(inputs.permute(0, 3, 1, 2))
        return logits.float()

    def _snapshot(self) -> list[Tensor]:
        return [parameter.detach().to("cpu", copy=True) for parameter in self._parameters]

    def _restore(self, training: bool) -> None:
        self._model.train(training)
        with torch.no_grad():
            for parameter, layer in zip(self._parameters, self.weights, strict=True):
                parameter.copy_(layer)
