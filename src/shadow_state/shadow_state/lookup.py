"""Extrinsics from a running TF tree."""

from rclpy.time import Time
from tf2_ros import Buffer, TransformListener

from shadow_core.cameras import Extrinsics
from shadow_core.errors import ConfigError, ShadowError
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_node.base import ShadowNode
from shadow_node.calls import wait_until
from shadow_node.container import Container

PATIENCE_SECONDS = 10.0


class _Listener(ShadowNode):
    def setup(self) -> None:
        self.buffer = Buffer()
        self._listener = TransformListener(self.buffer, self)

    def extrinsics(self, parent: str, child: str) -> Extrinsics:
        try:
            wait_until(self, lambda: self.buffer.can_transform(parent, child, Time()), child, PATIENCE_SECONDS)
        except ShadowError:
            known = self.buffer.all_frames_as_string().strip() or "No frame was heard."
            raise ConfigError(
                f"TF has no path from {parent} to {child} after {PATIENCE_SECONDS:g} s. Start what publishes it, in a"
                f' terminal that has run `eval "$(shadow env)"`. {known}'
            ) from None
        transform = self.buffer.lookup_transform(parent, child, Time()).transform
        p, q = transform.translation, transform.rotation
        return Extrinsics.from_pose(Pose.from_quat((p.x, p.y, p.z), (q.x, q.y, q.z, q.w)), parent, child)


def with_tf_extrinsics(rig: Rig) -> Rig:
    """The rig with each `tf:` camera's extrinsics filled in. They are read once, so that every node has the same."""
    with Container([]) as container:
        listener = container.add(_Listener, "extrinsics_lookup")
        cameras = {
            name: camera.replace(extrinsics=listener.extrinsics(camera.tf.parent_frame, camera.tf.child_frame))
            for name, camera in rig.cameras.items()
            if camera.tf
        }
    return rig.replace(cameras=rig.cameras | cameras)
