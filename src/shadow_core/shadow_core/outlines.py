"""The robots' outlines on a camera's own picture, where a wrong calibration or mounting shows at a glance."""

import cv2

from shadow_core.cameras import Pixels
from shadow_core.edit import Editor
from shadow_core.robot import RobotState
from shadow_core.silhouettes import make_renderer, render_through_lens

REAL_RGB, VIRTUAL_RGB = (0, 255, 90), (255, 60, 220)


class Outliner:
    def __init__(self, editor: Editor, renderer: str = "numba") -> None:
        self._editor = editor
        self._renderer = make_renderer(renderer, editor.stage.robots)

    def silhouette(self, camera: str, state: RobotState, *, real: bool = True) -> Pixels:
        """The real robot, or else all the virtual ones, in the camera's own pixels and with no margin."""
        stage = self._editor.stage
        camera_from_real = self._editor.camera_from_base(camera, state)
        posed = [
            (own, camera_from_real @ real_from_base) if (index == stage.role.index) == real else None
            for index, (own, real_from_base) in enumerate(
                zip(stage.pose(state).states, stage.real_from_bases, strict=True)
            )
        ]
        return render_through_lens(self._renderer, self._editor.cameras[camera].intrinsics, posed)

    def draw(self, camera: str, rgb: Pixels, state: RobotState) -> Pixels:
        """A copy of `rgb` with the real robot outlined in green and the virtual ones in magenta."""
        picture = rgb.copy()
        for real, colour in ((False, VIRTUAL_RGB), (True, REAL_RGB)):
            contours, _ = cv2.findContours(
                self.silhouette(camera, state, real=real), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(picture, contours, -1, colour, max(1, rgb.shape[0] // 360))
        return picture
