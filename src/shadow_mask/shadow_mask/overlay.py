"""Both robots' outlines on the live picture, for RViz. It needs cv_bridge, and so a ROS install."""

from cv_bridge import CvBridge
from sensor_msgs.msg import Image

from shadow_core.outlines import Outliner
from shadow_core.rig import Rig
from shadow_core.robot import RobotState
from shadow_mask.feed import Feed
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.staging import StagingParameters


class OverlayNode(ShadowNode):
    """Receives no frame while nobody subscribes to it."""

    NAME = "overlay"
    Parameters = StagingParameters

    def setup(self) -> None:
        self._rig, self._bridge = Rig.load(self.parameters.rig), CvBridge()
        self._publisher = self.create_publisher(Image, "overlay/image", qos.STREAM)
        self._scene, *_ = cameras = self.parameters.camera_names(self._rig)
        self._feed = Feed(self, self._rig, cameras, self._on_frame)
        self._outliner: Outliner | None = None
        self._feed.open_while_watched(self._publisher)

    def _on_frame(self, camera: str, msg: Image, state: RobotState) -> None:
        if camera != self._scene:
            return
        self._outliner = self._outliner or Outliner(self.parameters.editor(self._rig, self._feed.calibration))
        picture = self._outliner.draw(camera, self._bridge.imgmsg_to_cv2(msg, "rgb8"), state)
        self._publisher.publish(self._bridge.cv2_to_imgmsg(picture, "rgb8", msg.header))
        self.diagnostics.tick("frame")
