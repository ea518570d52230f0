"""The fast renderer against a plain one, which supersamples with Pillow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from psdbench import generators
from psdbench.dataset_writer import gather
from psdbench.generation import Options
from psdbench.generators.rendering import Artwork, render
from psdbench.generators.sampling import Scenes

FINE = 16
SQUARE = [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]
ELL = [(-0.5, -0.5), (0, -0.5), (0, 0), (0.5, 0), (0.5, 0.5), (-0.5, 0.5)]


def plain_polygon(outline, centre, size, height, width):
    canvas = Image.new("L", (width * FINE, height * FINE))
    corners = (np.array(outline) * size + centre) * FINE
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=255)
    return np.asarray(canvas.reduce(FINE)) / 255


def plain_sprite(sprite, centre, size, height, width):
    step = len(sprite) / size
    left, top = len(sprite) / 2 + 1 - centre * step
    bordered = Image.fromarray(np.pad(sprite, 1).astype(np.float32) / 255)
    matrix = (step, 0, left, 0, step, top)
    moved = bordered.transform((width, height), Image.AFFINE, matrix, Image.BILINEAR)
    return np.asarray(moved)


def plain_coverage(source, scenes, n, t, item, size):
    part = scenes.item_part[item]
    place = scenes.item_centre[n, t, item], scenes.item_size[n, item], size, size
    if outline := source.description.parts[part].outline:
        return plain_polygon(outline, *place)
    artwork = source.artwork["test"]
    choices = artwork.sprites[artwork.sprite_start[part] : artwork.sprite_start[part + 1]]
    return plain_sprite(
        choices[int(scenes.item_variant[n, item] * len(choices))][1:-1, 1:-1], *place
    )


@pytest.mark.parametrize("name", ["shapes", "digits", "nine_shapes", "squares"])
def test_frames_and_masks_agree_with_the_plain_renderer(name):
    source = getattr(generators, name)(Options(size=96))
    scenes, fast = source.scenes("test", range(4)), gather(source, "test", range(4))
    for n, t in np.ndindex(4, 2):
        frame = np.full((96, 96, 3), scenes.background[n], float)
        labels, amodal, borderline = np.zeros((3, 96, 96), int)
        for item in np.flatnonzero(scenes.item_shown[n]):
            part, alpha = scenes.item_part[item], plain_coverage(source, scenes, n, t, item, 96)
            frame += alpha[..., None] * (scenes.colour[n, part] - frame)
            labels[alpha >= 0.5] = part + 1
            amodal[alpha >= 0.5] |= 1 << part
            borderline |= abs(alpha - 0.5) < 0.12  # Pillow's polygons are up to a subpixel wider.
        error = abs(fast["frames"][n, t] - frame)
        assert error.max() < 36
        assert error.mean() < 0.3
        sure = borderline == 0
        assert sure.mean() > 0.97
        assert np.array_equal(fast["labels"][n, t][sure], labels[sure])
        assert np.array_equal(fast["amodal"][n, t][sure], amodal[sure])


def place(outlines, centres, sizes, colours, height, width):
    """One scene on black in which part k moves by (k + 1, -1)."""
    count = len(outlines)
    motion = np.array([[[(part + 1, -1) for part in range(count)]]], np.float32)
    centres = np.array([[centres, centres + motion[0, 0]]], float)
    scenes = Scenes(
        background=np.zeros((1, 3), np.uint8),
        colour=np.array([colours], np.uint8),
        present=np.ones((1, count), bool),
        local_motion=motion,
        motion=motion,
        position=centres,
        item_part=np.arange(count),
        item_shown=np.ones((1, count), bool),
        item_centre=centres,
        item_size=np.array([sizes], float),
        item_variant=np.zeros((1, count)),
    )
    (images,) = render(scenes, Artwork.of(outlines, [[]] * count), height, width)
    return {name: array[0, 0] for name, array in images.items()}


def test_later_parts_hide_earlier_ones_on_a_wide_canvas():
    red, blue = (200, 0, 0), (0, 0, 100)
    drawn = place([SQUARE, SQUARE], [(20, 4), (23.25, 5)], [6, 4], [red, blue], 10, 30)
    assert drawn["frames"].shape == (10, 30, 3)
    row = 4
    assert drawn["labels"][row, 16:27].tolist() == [0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0]
    assert drawn["amodal"][row, 16:27].tolist() == [0, 1, 1, 1, 1, 3, 3, 2, 2, 0, 0]
    assert drawn["frames"][row, 21].tolist() == [50, 0, 75]
    assert drawn["frames"][row, 25].tolist() == [0, 0, 25]
    assert drawn["flow"][row, [16, 20, 21, 25]].tolist() == [[0, 0], [1, -1], [2, -1], [0, 0]]


@given(x=st.floats(-15, 40), y=st.floats(-15, 30), size=st.floats(1, 60), flip=st.booleans())
def test_a_concave_polygon_is_clipped_at_every_border(x, y, size, flip):
    outline = ELL[::-1] if flip else ELL
    drawn = place([outline], [(x, y)], [size], [(255, 255, 255)], 16, 24)["frames"][..., 0] / 255

    def covered(low, high, pixels):
        edges = np.arange(pixels)
        return np.clip(np.minimum(edges + 1, high) - np.maximum(edges, low), 0, 1)

    half = size / 2
    upright = np.outer(covered(y - half, y + half, 16), covered(x - half, x, 24))
    foot = np.outer(covered(y, y + half, 16), covered(x, x + half, 24))
    np.testing.assert_allclose(drawn, upright + foot, atol=1 / 255)
