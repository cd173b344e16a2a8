import cv2
import numpy as np
import pytest

from shadow_core.cameras import Intrinsics
from shadow_core.framing import Framing
from shadow_core.poses import Pose
from shadow_core.robot import RobotState, load_robot
from shadow_core.silhouettes import RENDERERS, iou, kernel, make_renderer, render_through_lens
from shadow_core.silhouettes.shapes import shapes_of

LENS = {"width": 640, "height": 480, "fx": 520.0, "fy": 505.0, "cx": 301.3, "cy": 255.8}
LENSES = [
    Intrinsics(**LENS),
    Intrinsics(**LENS, distortion=(-0.25, 0.08, 0.002, -0.003, 0.0)),
    Intrinsics(**LENS, distortion=(0.12, -0.02, 0.0, 0.0, 0.01)),
    Intrinsics(**LENS, model="equidistant", distortion=(-0.02, 0.01, 0.0, 0.0)),
]


@pytest.mark.parametrize("gripper", ["robotiq_2f85", "franka_hand"])
def test_the_kernel_matches_pybullet_on_the_makers_meshes(gripper):
    robots, rng = [load_robot(f"{arm}+{gripper}") for arm in ("panda", "ur5e")], np.random.default_rng(0)
    ours, reference = (make_renderer(name, robots) for name in RENDERERS)
    for width, height in [(240, 240), (640, 480)] * 8:
        fx, fy, cx, cy = rng.uniform((1.0, 1.0, 0.4, 0.4), (1.4, 1.4, 0.6, 0.6)) * (height, height, width, height)
        pinhole = Intrinsics(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)
        camera = Pose.looking_at(rng.uniform((0.9, -0.8, 0.2), (1.4, 0.8, 1.0)), (0.3, 0, 0.3)).inverse()
        posed = [
            (RobotState(r.rest + rng.uniform(-0.6, 0.6, len(r.rest)), rng.uniform(0, 0.08)), camera) for r in robots
        ]
        assert iou(ours.render(pinhole, posed), reference.render(pinhole, posed)) >= 0.995


def test_a_small_picture_is_a_large_one_read_at_its_own_pixels():
    robot, camera = load_robot("ur5e+robotiq_2f85"), Pose.looking_at((1.1, 0.4, 0.6), (0.4, 0, 0.2)).inverse()
    small, large = (Intrinsics(width=n, height=n, fx=1.2 * n, fy=1.2 * n, cx=n / 2, cy=n / 2) for n in (84, 588))
    for name in RENDERERS:
        renderer, posed = make_renderer(name, [robot]), [(robot.rest_state, camera)]
        assert np.count_nonzero(renderer.render(small, posed) != renderer.render(large, posed)[::7, ::7]) <= 1


@pytest.mark.parametrize("eye", [(1.1, 0.4, 0.6), (0.2, 0.09, 0.62)], ids=["whole", "clipped"])
def test_depth_matches_pybullet(eye):
    robot, lens = load_robot("panda+franka_hand"), Intrinsics(width=320, height=240, fx=250, fy=260, cx=150, cy=125)
    posed = [(robot.rest_state, Pose.looking_at(eye, (0.4, 0, 0.3)).inverse())]
    ours, reference = (make_renderer(name, [robot]) for name in RENDERERS)
    depth, wanted = ours.depth(lens, posed), reference.depth(lens, posed)
    both = np.isfinite(depth) & np.isfinite(wanted)
    assert iou(np.isfinite(depth), ours.render(lens, posed)) > 0.9995
    assert iou(np.isfinite(depth), np.isfinite(wanted)) > 0.99
    assert np.quantile(np.abs(depth[both] - wanted[both]), 0.95) < 0.003


def fill_triangles(corners, height, width):
    """By the definition: a pixel's centre is on one side of all three edges."""
    v, u = np.mgrid[:height, :width]
    mask = np.zeros((height, width), bool)
    for triangle in corners:
        edges = zip(triangle, np.roll(triangle, -1, axis=0), strict=True)
        sides = np.array([(b[0] - a[0]) * (v - a[1]) - (b[1] - a[1]) * (u - a[0]) for a, b in edges])
        mask |= (sides > 0).all(axis=0) | (sides < 0).all(axis=0)
    return mask


def draw(vertices, faces):
    lens = Intrinsics(width=64, height=48, fx=50, fy=50, cx=32, cy=24)
    return kernel.silhouette(lens, [(shapes_of([(0, vertices, faces)]), np.eye(4)[None].copy(), np.eye(4))]) > 0


@pytest.mark.parametrize("seed", range(10))
def test_open_and_tangled_meshes_give_exactly_their_triangles(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.uniform((-1, -1, 2), (1, 1, 3), (7, 3))
    faces = np.array([rng.choice(7, 3, replace=False) for _ in range(12)])
    pixels = vertices[:, :2] / vertices[:, 2:] * 50 + (32, 24)
    assert np.array_equal(draw(vertices, faces), fill_triangles(pixels[faces], 48, 64))


def test_a_floor_that_runs_behind_the_camera_is_clipped():
    floor = np.array([[-50, 0.1, -1], [50, 0.1, -1], [50, 0.1, 0.9], [-50, 0.1, 0.9]])
    mask = draw(floor, np.array([[0, 1, 2], [0, 2, 3]]))
    assert mask[30:].all() and not mask[:30].any()  # its far edge is on row 24 + 50 * 0.1 / 0.9


@pytest.fixture(scope="module")
def bead(tmp_path_factory):
    path = tmp_path_factory.mktemp("bead") / "bead.urdf"
    path.write_text("""<robot name="bead"><link name="base"/>
        <link name="bead"><visual><geometry><sphere radius="0.012"/></geometry></visual></link>
        <joint name="j" type="continuous"><parent link="base"/><child link="bead"/></joint></robot>""")
    return load_robot(str(path))


def centroid(mask):
    return np.argwhere(mask).mean(axis=0)[::-1]


@pytest.mark.parametrize("renderer", RENDERERS)
@pytest.mark.parametrize("lens", LENSES)
def test_a_point_lands_where_opencv_projects_it(bead, renderer, lens):
    drawer = make_renderer(renderer, [bead])
    project = cv2.fisheye.projectPoints if lens.model == "equidistant" else cv2.projectPoints
    k = np.array([[520, 0, 301.3], [0, 505, 255.8], [0, 0, 1]])
    for point in np.random.default_rng(0).uniform((-0.45, -0.38, 0.95), (0.5, 0.33, 1.1), (6, 3)):
        pixel = project(point[None, None], np.zeros(3), np.zeros(3), k, np.array(lens.distortion or [0.0] * 4))[
            0
        ].ravel()
        mask = render_through_lens(drawer, lens, [(bead.rest_state, Pose.from_quat(point))])
        assert centroid(mask) == pytest.approx(pixel, abs=0.25)


@pytest.mark.parametrize("lens", LENSES)
def test_undistortion_crop_and_resize_keep_picture_and_mask_together(bead, lens):
    drawer, framing = make_renderer("numba", [bead]), Framing(lens, (200, 200), 0)
    posed = [(bead.rest_state, Pose.from_quat((0.15, -0.16, 0.5)))]
    picture = framing.frame(np.dstack([render_through_lens(drawer, lens, posed)] * 3))[..., 0]
    covered = framing.cover(drawer.render(framing.mask_view, posed))
    assert centroid(picture > 127) == pytest.approx(framing.pinhole.project((0.15, -0.16, 0.5))[0], abs=0.3)
    assert not picture[covered == 0].any()
