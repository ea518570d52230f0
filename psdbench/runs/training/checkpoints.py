"""Weights and training state as safetensors files, which hold no code."""

from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from psdbench.errors import PsdbenchError
from psdbench.methods.method import Method
from psdbench.support.files import atomic

type Sections = dict[str, dict[str, Tensor]]


def save(path: Path, sections: Sections) -> None:
    tensors = {
        f"{section}:{name}": tensor.detach().cpu().contiguous()
        for section, entries in sections.items()
        for name, tensor in entries.items()
    }
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors))


def restore(path: Path, model: Method[Any]) -> Sections:
    """Load the "model" section into `model`, and return every section."""
    sections: Sections = {}
    try:
        for label, tensor in safetensors.torch.load(path.read_bytes()).items():
            section, _, name = label.partition(":")
            sections.setdefault(section, {})[name] = tensor
        model.load_state_dict(model.migrated(sections.get("model", {})))
    except SafetensorError as error:
        raise PsdbenchError(f"{path} is damaged: {error}") from error
    except (KeyError, RuntimeError) as error:
        raise PsdbenchError(f"{path} does not fit the model that its run describes") from error
    return sections
