"""Estimating flow with OpenCV's DIS."""

import threading

import cv2
import numpy as np

from psdbench.arrays import Array

_STEP = 1 / 32  # Of a pixel: far below the estimate's error, and it halves the files.

_per_thread = threading.local()


def estimate_flow(first: Array, second: Array, finest_scale: int) -> Array:
    """H,W,2 flow between two RGB frames, refined down to 1/2**`finest_scale` of their size."""
    estimators = vars(_per_thread)  # An estimator keeps its buffers, so threads cannot share one.
    key = f"{first.shape} {finest_scale}"
    if key not in estimators:
        estimators[key] = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        estimators[key].setFinestScale(finest_scale)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    return estimators[key].calc(*greys, None)


def rounded(flow: Array) -> Array:
    return np.rint(flow / _STEP) * _STEP + 0  # The sum turns -0 into 0.
