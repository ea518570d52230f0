"""Arithmetic on 3-tuples for kernels, which keep them in registers."""

import math
from typing import Any

from psdbench.support.arrays import Floats, Ints
from psdbench.support.jit import kernel

type Vector = tuple[float, float, float]
type Pose = tuple[Vector, Vector, Vector, Vector]  # Three rows, and the shift.
ZERO = (0.0, 0.0, 0.0)


@kernel
def row_of(array: Floats, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@kernel
def corners_of(array: Floats, faces: Ints, face: Any) -> tuple[Vector, Vector, Vector]:
    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
    return row_of(array, i), row_of(array, j), row_of(array, k)


@kernel
def pose_of(matrix: Floats) -> Pose:
    shift = matrix[0, 3], matrix[1, 3], matrix[2, 3]
    return row_of(matrix, 0), row_of(matrix, 1), row_of(matrix, 2), shift


@kernel
def turned(pose: Pose, vector: Vector) -> Vector:
    return dot(pose[0], vector), dot(pose[1], vector), dot(pose[2], vector)


@kernel
def along(pose: Pose, ray: Vector, depth: float) -> Vector:
    """Where a pose takes the point at `depth` times `ray`."""
    return plus(pose[3], depth, turned(pose, ray))


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def plus(a: Vector, times: float, b: Vector) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@kernel
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a) + 1e-300)
