"""Decoding a video or a GIF as a player shows it, with each frame's time, and encoding one."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array, Floats
from psdbench.support.files import atomic
from psdbench.support.images import MAX_PIXELS, Pixels, Size

# Other containers leave FFmpeg to guess their length from their size.
_STATING_THEIR_LENGTH = ("matroska", "mov", "flv")
_SLACK = 0.1  # Seconds by which a whole file may fall short of that length.
_UNSTATED = 2**30  # The frames that an AVI file claims if it was written to a pipe.
_TICKS = 90_000  # In a second of a video that is written.

# A playlist that poses as a video may not make FFmpeg open anything else.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}


class Video:
    """Opening one reads its packets without decoding them, which takes next to no time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (file, stream):
            stamps, end, self._broken_at = [], 0.0, None
            for packet in file.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and packet.time_base:
                    end = max(end, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream_index == stream.index and packet.size:
                    stamps.append(np.nan if stamp is None else stamp)
                    self._broken_at = packet.pos if packet.is_corrupt else None
            self._times = np.sort(stamps) * float(stream.time_base or 0)
            self.length = len(stamps)
            """In frames, or nearly: a packet may hold none."""
            steps = np.diff(self._times)
            self.step = _usual(steps[steps > 0]) or 1 / float(stream.guessed_rate or 25)
            """The usual seconds between two frames."""
            self.cut_short = self._broken_at is not None or (
                end + self.step + _SLACK < _stated_length(file, stream)
            )
            self.stored_size: Size = (0, 0)
            """Upright, but before its pixels are made square. Known once a frame is decoded."""

    def frames(self) -> Iterator[tuple[float, Pixels]]:
        with self._open() as (file, stream):
            packets = (
                p for p in file.demux(stream) if not p.is_corrupt or p.pos != self._broken_at
            )
            frames = chain.from_iterable(map(stream.decode, packets))
            to_colours = av.video.reformatter.VideoReformatter()
            stretch = float(stream.sample_aspect_ratio or 1)
            # AVI has only the times of decoding, and the frames are shown in another order.
            in_turn = self._times if file.format.name == "avi" else ()
            for number, frame in enumerate(frames):
                if number == 0:
                    mirrored, degrees = _orientation(frame)
                    sides = frame.width, frame.height
                    self.stored_size = sides[::-1] if degrees % 180 == 90 else sides
                form = _pixel_format(frame)
                colours = to_colours.reformat(frame, round(frame.width * stretch), format=form)
                image = Image.fromarray(colours.to_ndarray())
                if mirrored:
                    image = ImageOps.mirror(image)
                if degrees:
                    image = image.rotate(-degrees, expand=degrees % 90 == 0)
                time = in_turn[number] if number < len(in_turn) else frame.time
                yield (
                    number * self.step if time is None else time,  # A bare stream has no times.
                    np.asarray(image) if form == "gray16le" else image,
                )

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            with (
                self.path.open("rb") as source,
                av.open(source, "r", container_options=_NO_PROTOCOLS) as file,
            ):
                if not file.streams.video:
                    raise PsdbenchError(f"{self.path} holds no video")
                stream = file.streams.video[0]
                if (codec := stream.codec_context) is None:
                    raise PsdbenchError(f"{self.path} is in a codec that FFmpeg cannot decode")
                if codec.width * codec.height > MAX_PIXELS:
                    raise PsdbenchError(f"{self.path} has more than {MAX_PIXELS:,} pixels a frame")
                yield file, stream
        except av.FFmpegError as error:
            raise PsdbenchError(
                f"{self.path} is cut short, damaged or no video: {error.strerror}"
            ) from error


@contextmanager
def writing_video(path: Path, size: Size, step: float) -> Iterator[Callable[[Array, float], None]]:
    """Yield a function that adds an RGB frame, with its time, to an MP4 file.

    A frame whose time is no later than the one before comes `step` seconds after that.
    """
    try:
        with atomic(path) as scratch, scratch.open("wb") as sink, av.open(sink, "w", "mp4") as file:
            rate = Fraction(1 / step).limit_denominator(1001)
            stream = file.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20"})
            encoder, last, start = stream.codec_context, -1, None
            encoder.width, encoder.height = size
            # More players know the format with halved colour, but it has no odd sides.
            encoder.pix_fmt = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
            encoder.time_base = Fraction(1, _TICKS)
            to_colours = av.video.reformatter.VideoReformatter()

            def add(image: Array, seconds: float) -> None:
                nonlocal last, start
                start = seconds if start is None else start
                frame = av.VideoFrame.from_ndarray(image, "rgb24")
                frame = to_colours.reformat(frame, format=encoder.pix_fmt)
                ticks = round((seconds - start) * _TICKS)
                last = ticks if ticks > last else last + max(1, round(step * _TICKS))
                frame.pts, frame.time_base = last, Fraction(1, _TICKS)
                file.mux(stream.encode(frame))

            yield add
            file.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise PsdbenchError(f"cannot write {path}: {error.strerror}") from error


def _usual(steps: Floats) -> float | None:
    """The mean of the steps near their median, which undoes the rounding to milliseconds."""
    if not steps.size:
        return None
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[abs(steps - median) < median / 2].mean())


def _stated_length(file: av.container.InputContainer, stream: av.VideoStream) -> float:
    if file.format.name == "avi":  # FFmpeg shortens its duration to what is there.
        return stream.frames % _UNSTATED * float(stream.time_base or 0)
    stated = file.format.name.startswith(_STATING_THEIR_LENGTH)
    return (file.duration or 0) / av.time_base if stated else 0


def _orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """The display matrix, as whether to mirror left and right, and then degrees clockwise."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 0
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    mirrored = a * d < b * c
    return mirrored, round(math.degrees(math.atan2(b, a)) + 180 * mirrored) % 360


def _pixel_format(frame: av.VideoFrame) -> str:
    components = frame.format.components
    if frame.format.has_palette or any(component.is_alpha for component in components):
        return "rgba"
    return "gray16le" if len(components) == 1 and components[0].bits > 8 else "rgb24"
