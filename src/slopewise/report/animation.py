"""A chart whose marks move, as a GIF."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from slopewise.report.document import Chart, Marks
from slopewise.report.figure import as_figure

Frame = tuple[str, Sequence[Sequence[Marks]]]
"""A caption, and for each panel its moving points and lines. Every frame has the same ones, in the same order."""

_DPI = 90
_FRAME_MS, _FIRST_MS, _LAST_MS = 140, 700, 2000
_COLOURS = 128


def write_gif(path: Path, still: Chart, frames: Sequence[Frame]) -> None:
    """The axes are drawn once, wide enough for every frame, and each frame only adds what moves."""
    moving = frames[-1][1]
    panels = [panel._replace(marks=[*panel.marks, *marks]) for panel, marks in zip(still.panels, moving, strict=True)]
    figure = as_figure(still._replace(panels=panels))
    figure.set_dpi(_DPI)
    canvas, caption = FigureCanvasAgg(figure), figure.suptitle(frames[-1][0], parse_math=False, fontsize=11)
    lines = [list(ax.lines)[len(ax.lines) - len(marks) :] for ax, marks in zip(figure.axes, moving, strict=True)]
    for i, ax in enumerate(figure.axes):
        ax.update_datalim(np.vstack([np.c_[marks.x, marks.y] for _, each in frames for marks in each[i]]))
        ax.autoscale_view()
    canvas.draw()
    figure.set_layout_engine("none")
    artists = [caption, *(line for each in lines for line in each)]
    for artist in artists:
        artist.set_animated(True)
    canvas.draw()
    background, pictures = canvas.copy_from_bbox(figure.bbox), []
    for text, each in frames:
        canvas.restore_region(background)
        caption.set_text(text)
        for line, marks in zip(artists[1:], (marks for panel in each for marks in panel), strict=True):
            line.set(data=(marks.x, marks.y))
        for artist in artists:
            figure.draw_artist(artist)
        pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    palette = pictures[-1].quantize(_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    durations = [_FIRST_MS, *[_FRAME_MS] * (len(rest) - 1), _LAST_MS] if rest else _LAST_MS
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
