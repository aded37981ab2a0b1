"""The Plackett-Luce distribution: picks made in turn, each by a softmax over the clients still left."""

import torch
from torch import Tensor

ABSENT = -1e4
"""The logit of a padding slot. It is finite so that gradients stay finite."""


def draw(logits: Tensor, samples: int, generator: torch.Generator) -> Tensor:
    """From (states, clients), whole rankings as (states, samples, clients), by the Gumbel trick."""
    noise = torch.rand((len(logits), samples, logits.shape[1]), generator=generator)
    return (logits.detach()[:, None] - noise.log_().neg_().log_()).argsort(descending=True)


def log_probability(logits: Tensor, rankings: Tensor, picked: Tensor) -> Tensor:
    """Of each ranking's first picks, in their order. `picked` is a (states, places) mask of those."""
    ranked, places = logits[:, None].expand_as(rankings).gather(2, rankings), picked.shape[1]
    first = ranked[..., :places]
    rest = ranked[..., places:].logsumexp(2, keepdim=True)
    left = torch.cat((rest, first.flip(2)), 2).logcumsumexp(2)[..., 1:].flip(2)
    return ((first - left) * picked[:, None]).sum(2)
