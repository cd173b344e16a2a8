"""The flags that say how a dataset's frames are edited, which `train`, `export` and `check` share."""

from typing import Annotated

from typer import Option

Target = Annotated[list[str] | None, Option(help="A rig file, or a robot as ARM+GRIPPER. Repeat for more.")]
Placement = Annotated[
    list[str] | None,
    Option(help="X,Y,Z,YAW of a target robot's base in the source's frame, in metres and degrees. One a robot."),
]
Method = Annotated[str, Option(help="The edit: shadow, naive, black_only or mirage.")]
Camera = Annotated[list[str] | None, Option(help="See only these cameras, and the scene camera. By default all.")]
Margin = Annotated[int | None, Option(help="Camera pixels around each silhouette. By default 3 in 480 rows.")]
Depth = Annotated[bool, Option("--depth", help="Keep visible what stands in front of a robot. Needs depth.")]
