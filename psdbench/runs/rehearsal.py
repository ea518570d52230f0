"""A run in miniature, so that what would fail after hours of training fails at once."""

from itertools import count

import torch

from psdbench.methods import devices
from psdbench.methods.dynamics import DynamicMethod
from psdbench.methods.method import find_method, loss_of

from . import inference
from .models import Data, build_model
from .records import Record
from .revisions import is_built_in
from .training import randomness
from .training.optimiser import Optimiser

_STAGES = (0.0, 0.5, 0.95)  # Shares of the steps. Methods do other things late than early.
_SAMPLES = 2


def choose_device(name: str, record: Record, data: Data) -> torch.device:
    """The best device that `name` may stand for on which the method gets through a rehearsal."""

    def trial(device: torch.device) -> torch.device:
        # The tests rehearse our own methods on the CPU.
        if device != devices.CPU or (record.steps and not is_built_in(find_method(record.method))):
            with randomness.seeded(record.seed, device):
                _rehearse(record, data, device)
        return device

    return devices.first_that_works(name, trial)


def _rehearse(record: Record, data: Data, device: torch.device) -> None:
    model = build_model(record, device)
    settings, inputs = model.settings, model.inputs(model.settings)
    loader, optimiser = data.loader(model, "train", inputs.train, device), Optimiser(model)
    batches = (loader.shuffled(settings.batch_size, 0, step) for step in count())
    with torch.no_grad():
        model.eval().prepare(batches)
    model.train()
    for step in sorted({int(share * settings.steps) for share in _STAGES if settings.steps}):
        torch.autograd.backward(loss_of(model.loss(next(batches), step / settings.steps)))
        optimiser.step(step + 1)
        with torch.no_grad():
            model.after_step(step + 1)
    with torch.no_grad():
        model.eval().calibrate(batches)
        inference.constants(model)
        if model.segments:
            batch = data.loader(model, "train", inputs.test, device).shuffled(_SAMPLES, 0, 0)
            inference.mask_rows(model, batch, _SAMPLES)
        if isinstance(model, DynamicMethod):
            pairs = data.loader(model, "train", ("frame", "flow"), device)
            model.predict_dynamics(pairs.shuffled(_SAMPLES, 0, 0))
