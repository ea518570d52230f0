"""The flow error of trained `psd` runs on `val`, with parts of the paper's path set to zero.

python benchmarks/psd/zeroed.py RUN...
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tabulate import tabulate

from psdbench.data.dataset import find
from psdbench.methods.batches import Batch, Loader
from psdbench.methods.devices import CPU
from psdbench.runs.models import load_model
from psdbench.runs.records import RECORD, Record
from psdbench.scoring.prediction_files import DYNAMIC_SAMPLES

COLUMNS = ["run", "as trained", "no motion decoder", "nor kernel decoder", "the modes instead"]


@torch.no_grad()
def flow_errors(model: Any, batches: list[Batch]) -> list[float]:
    """One for each column. The model is left with its modes alone."""

    def error() -> float:
        misses = (
            model.explain_flow(each["frame"], each["flow"]) - each["flow"] for each in batches
        )
        return fmean(float(miss.norm(dim=3).mean()) for miss in misses)

    errors, kernels = [error()], model.kernel_decoder
    for layer in (model.motion_decoder.stack[-1].parameters(), [kernels.weights[-1], kernels.bias]):
        for values in layer:
            values.zero_()
        errors.append(error())
    model.scaffold.fill_(1)
    return [*errors, error()]


def main(folders: list[Path]) -> None:
    rows = []
    for folder in folders:
        record = Record.read(folder / RECORD)
        loader = Loader(find(record.data_path or record.dataset), "val", ("frame", "flow"), CPU)
        batches = list(loader.in_order(50, DYNAMIC_SAMPLES))
        rows.append([str(folder), *flow_errors(load_model(folder, CPU), batches)])
    print(tabulate(rows, COLUMNS, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]])
