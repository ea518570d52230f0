"""linkage's settings. docs/linkage.md says where each enters the loss."""

from dataclasses import dataclass

from psdbench.methods.segmenter import SegmenterSettings
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import override, setting

from .pretrained import PretrainedSettings


@dataclass(frozen=True)
class LinkageSettings(PretrainedSettings):
    steps: int = override(SegmenterSettings, "steps", 1100)
    slots: int = override(SegmenterSettings, "slots", 24)
    width: int = override(SegmenterSettings, "width", 48)
    pairs: int = setting(320, "half the number of pixels drawn a scene", low=1, high=8192)
    parts: int = setting(0, "the number of parts; 0 to find it", low=0, high=MAX_SLOTS)
    copies: int = setting(
        16, "the most pieces of an image beyond one a slot", low=0, high=MAX_SLOTS
    )
    merge_cost: float = setting(2.1, "the most nats a pixel that a merge may lose", low=0)
    merge_slack: float = setting(0.0, "share of a speed by which a merged motion may err", low=0)
    first_noise: float = setting(0.6, "least deviation of the flow, in pixels, at first", low=0.01)
    last_noise: float = setting(0.1, "the same from 60% of the steps on", low=0.01)
    frame_weight: float = setting(1.0, "weight of the second frame, beside the flow's 1", low=0)
    turning: float = setting(3.0, "pull of pixels to the piece that turns faster", low=0)
    shape: float = setting(0.5, "pull of pixels into a piece's ellipse", low=0)
    steadiness: float = setting(1.3, "pull to pieces that are larger than usual", low=0)
    habit: float = setting(1.0, "pull of pixels to slots that often move their way", low=0)
    compactness: float = setting(4.0, "early pull of pixels to the nearest slot", low=0)
    spread: float = setting(0.5, "early reward for using every slot", low=0)
    lasting: float = setting(0.0, "share of the early terms that stays", low=0, high=1)
    rent: float = setting(0.3, "nats that a lone pixel pays for being figure", low=0)
    focus: float = setting(0.0, "power of a pixel's change of colour in its weight", low=0)
    colour_from: float = setting(
        0.5, "share of the steps in which the network sees only outlines", low=0, high=0.9
    )
