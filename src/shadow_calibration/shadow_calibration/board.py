"""A ChArUco board: the page to print, and its corners in a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field, field_validator, model_validator

from shadow_core.cameras import Pixels
from shadow_core.config import Config
from shadow_core.errors import ConfigError, unknown
from shadow_core.files import atomic
from shadow_core.poses import Floats

PAPERS = {"a4": (297.0, 210.0), "letter": (279.4, 215.9), "a3": (420.0, 297.0)}  # millimetres, lying
DOTS_PER_MM = 20
MARGIN_MM, FOOTER_MM = 10, 12
FEWEST_CORNERS = 8
_DICTIONARIES = [name.removeprefix("DICT_") for name in dir(cv2.aruco) if name.startswith("DICT_")]


@dataclass(frozen=True, eq=False)
class Corners:
    on_board: Floats  # (n, 3), metres
    pixels: Floats  # (n, 2)


class Board(Config):
    columns: int = Field(7, ge=4, le=30)
    rows: int = Field(5, ge=4, le=30)
    square: float = 0.035  # metres
    marker: float = Field(0.75, ge=0.4, le=0.9)  # as a share of the square
    dictionary: str = "4X4_100"

    @field_validator("square")
    @classmethod
    def _is_in_metres(cls, square: float) -> float:
        if not 0.005 <= square <= 0.3:
            raise ValueError(f"{square:g} is outside 0.005 to 0.3. Give metres, not millimetres")
        return square

    @field_validator("dictionary")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in _DICTIONARIES:
            raise ValueError(unknown("dictionary", name, _DICTIONARIES))
        return name

    @model_validator(mode="after")
    def _has_its_markers(self) -> Self:
        if (needed := self.columns * self.rows // 2) > len(self._markers().bytesList):
            raise ValueError(f"the board has {needed} markers, more than {self.dictionary}. Choose a larger dictionary")
        return self

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows} ChArUco board of {self.square * 1000:g} mm squares, {self.dictionary}"

    def find(self, rgb: Pixels) -> Corners | None:
        """None unless enough corners show, and not all in one line."""
        grey, board = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), self._opencv()
        found, ids, _, _ = cv2.aruco.CharucoDetector(board).detectBoard(grey)
        if ids is None or len(ids) < FEWEST_CORNERS:
            return None
        on_board = np.asarray(board.getChessboardCorners(), dtype=float).reshape(-1, 3)[np.ravel(ids).astype(int)]
        if np.linalg.svd(on_board - on_board.mean(axis=0), compute_uv=False)[1] < self.square:
            return None
        # Once more, since OpenCV 4 reports these corners half a pixel off. The window stays clear of the markers.
        pixels: NDArray[np.float32] = np.array(found, np.float32).reshape(-1, 2)
        side = np.sort(np.linalg.norm(pixels[:, None] - pixels, axis=2), axis=1)[:, 1].min()
        window = max(2, round(float(side) * (1 - self.marker) / 2))
        pixels = np.asarray(
            cv2.cornerSubPix(grey, pixels, (window, window), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 30, 0))
        )
        return Corners(on_board, pixels.reshape(-1, 2).astype(float))

    def page(self, paper: str = "a4") -> Image.Image:
        """At `DOTS_PER_MM`, with the board's corner `MARGIN_MM` from the top, and a ruler to check the printer by."""
        if paper not in PAPERS:
            raise ConfigError(unknown("paper", paper, PAPERS))
        width, height = (round(side * DOTS_PER_MM) for side in PAPERS[paper])
        margin, footer, side = MARGIN_MM * DOTS_PER_MM, FOOTER_MM * DOTS_PER_MM, round(self.square * 1000 * DOTS_PER_MM)
        size = self.columns * side, self.rows * side
        if size[0] + 2 * margin > width or size[1] + 2 * margin + footer > height:
            raise ConfigError(f"A {self} does not fit on {paper}. Choose a smaller --square, or a larger --paper.")
        page, left = Image.new("L", (width, height), 255), (width - size[0]) // 2
        page.paste(Image.fromarray(np.asarray(self._opencv().generateImage(size))), (left, margin))
        draw, y = ImageDraw.Draw(page), margin + size[1] + footer
        draw.line([(margin, y), (margin + 100 * DOTS_PER_MM, y)], 0, 4)
        for millimetre in range(101):
            x = margin + millimetre * DOTS_PER_MM
            draw.line([(x, y), (x, y - (1 if millimetre % 10 else 3) * DOTS_PER_MM)], 0, 3)
        text = f"This ruler must measure 100 mm.   {self}"
        draw.text((margin + 104 * DOTS_PER_MM, y), text, 0, ImageFont.load_default(3.4 * DOTS_PER_MM), "ls")
        return page

    def write_pdf(self, path: Path, paper: str = "a4") -> None:
        page = self.page(paper).convert("1", dither=Image.Dither.NONE)
        with atomic(path) as partial:
            page.save(partial, "PDF", resolution=DOTS_PER_MM * 25.4, title=str(self))

    def _markers(self) -> Any:
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{self.dictionary}"))

    def _opencv(self) -> Any:
        return cv2.aruco.CharucoBoard(
            (self.columns, self.rows), self.square, self.square * self.marker, self._markers()
        )
