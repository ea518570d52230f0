"""Methods that can say how a scene might move. Frames are B,H,W,3 bytes and flow is B,H,W,2."""

import torch
from torch import Tensor

from psdbench.scoring.prediction_files import FUTURES
from psdbench.settings import Settings

from .batches import Batch
from .method import Method

ACTIVE_KL = 0.3
"""A latent dimension is active if its mean KL is above this."""
_FLOW_STEP = 1 / 16  # Of a pixel. Rounding to it makes the prediction file far smaller.


class DynamicMethod[S: Settings](Method[S]):
    def sample_flow(self, frame: Tensor, count: int) -> Tensor:
        """B,count,H,W,2: motions that could follow, drawn from the prior."""
        raise NotImplementedError

    def explain_flow(self, frame: Tensor, flow: Tensor) -> Tensor:
        """The true flow, after it has passed through the model's latent."""
        raise NotImplementedError

    def next_frame(self, frame: Tensor, flow: Tensor) -> Tensor:
        raise NotImplementedError

    def active_dimensions(self) -> int:
        raise NotImplementedError

    def sample_and_explain(self, frame: Tensor, count: int, flow: Tensor) -> tuple[Tensor, Tensor]:
        """Both at once, which a method may override so as to look at the frame only once."""
        return self.sample_flow(frame, count), self.explain_flow(frame, flow)

    def next_frames(self, frame: Tensor, flows: Tensor) -> Tensor:
        """What each of B,N,H,W,2 flows leads to."""
        frames = self.next_frame(frame.repeat_interleave(flows.shape[1], 0), flows.flatten(0, 1))
        return frames.unflatten(0, flows.shape[:2])

    def imagine(self, frame: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`count` futures of each frame: their flow, and the frames that it leads to."""
        flows = self.sample_flow(frame, count)
        return flows, self.next_frames(frame, flows)

    def predict_dynamics(self, batch: Batch) -> dict[str, Tensor]:
        """The batch's rows of the prediction file."""
        frame = batch["frame"]
        flows, flow = self.sample_and_explain(frame, FUTURES, batch["flow"])
        return {
            "sampled_flow": _rounded(flows),
            "sampled_frames": self.next_frames(frame, flows),
            "flow": _rounded(flow),
            "next_frame": self.next_frame(frame, flow),
        }


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Each dimension's divergence from the unit Gaussian, averaged over the batch."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).mean(0) / 2


def _rounded(flow: Tensor) -> Tensor:
    return ((flow / _FLOW_STEP).round_() * _FLOW_STEP).add_(0).to(torch.float16)
