"""Weights with which today's models predict as stored runs of revision 1 did."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

PAPER_SETTINGS: dict[str, Any] = {
    "slope": 0.2,
    "map_size": 128,
    "pointwise_layers": 2,
    "velocity_by_axis": False,
}


def of_paper(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those weights take and give flow in pixels, and expect inactive dimensions to be still."""
    state = {name: values.clone() for name, values in stored.items()}
    state["penalty_weights"] = state.pop("weights")
    state["motion_encoder.0.weight"] *= 128
    gains = state["active"].repeat_interleave(2) * (100 / 128)
    state["motion_decoder.stack.15.weight"] *= gains[:, None, None, None]
    state["motion_decoder.stack.15.bias"] *= gains
    state["image_decoder.down.0.weight"][:, 3:] *= 128 / 100
    return state


def of_recipe(stored: Mapping[str, Tensor], fresh: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those masks do not nest, and their one mode never hands over to the kernel decoder.

    The gain of their motion encoder passes to the decoders. What is new stays as in `fresh`.
    """
    state = {**fresh, **stored, "nesting": torch.zeros(()), "modes.units": torch.full((3,), 9.0)}
    gain, _ = (state.pop("motion_encoder.gain") / 10).exp(), state.pop("motion_encoder.spread")
    state["scaffold"], state["latent_spread"] = gain, (state["latent_spread"] / gain)[:, None]
    state["modes.values"] = F.normalize(state.pop("direction"))[:, None]
    state["kernel_decoder.weights.0"] = state["kernel_decoder.weights.0"] * gain[:, None, None]
    for name in ("motion_decoder.stack.9.weight", "motion_decoder.stack.9.bias"):
        state[name] = 5 * state[name]
    for name, values in state.items():  # Further numbers of z, and further taps, do nothing.
        state[name] = torch.zeros_like(fresh[name])
        state[name][tuple(map(slice, values.shape))] = values
    return state
