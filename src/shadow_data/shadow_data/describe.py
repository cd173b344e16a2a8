"""What `shadow inspect` says of a bag or a dataset: plain data for `--json`, and the same for the terminal."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from shadow_core.cameras import Camera
from shadow_core.errors import ShadowError
from shadow_data.bags.bag import Bag, BagReader
from shadow_data.bags.recording import Recording
from shadow_data.conversion.demonstration import Demonstration, Take
from shadow_data.conversion.options import Options
from shadow_data.conversion.timing import SECOND
from shadow_data.dataset import Dataset
from shadow_data.mask_fit import mask_fits, with_fit
from shadow_data.tables import counted, print_episodes, print_remarked, print_table, say

Description = dict[str, Any]


def describe_files(bag: Bag) -> Description:
    return {"kind": "bag", "path": str(bag.path), "files": [file.name for file in bag.files], "bytes": bag.size}


def describe_bag(
    bag: Bag, options: Options, on_takes: Callable[[Demonstration, list[Take]], None] = lambda *_: None
) -> Description:
    """Its topics, and either the episodes that it would give or the `fault` that keeps it from converting."""
    with BagReader(bag) as reader:
        recording = Recording(reader, options.further_topics)
        seconds = (recording.end - recording.start) / SECOND
        found = describe_files(bag) | {"seconds": seconds, "damage": reader.damage}
        found["topics"] = [
            {"name": name, "type": topic.type, "messages": recording.counts[name]}
            | (asdict(recording.images[name].format) if name in recording.images else {})
            for name, topic in sorted(recording.topics.items())
        ]
        try:
            demonstration = Demonstration(recording, options)
            takes = demonstration.takes()
        except ShadowError as error:
            return found | {"fault": str(error), "episodes": []}
        on_takes(demonstration, takes)
    episodes = [{"name": take.name, "steps": len(take.steps), **asdict(take.findings)} for take in takes]
    cameras = describe_cameras(demonstration.cameras)
    return found | {"fault": None, "robot": demonstration.robot.name, "cameras": cameras, "episodes": episodes}


def describe_dataset(dataset: Dataset, *, masks: bool = False) -> Description:
    fits = mask_fits(dataset, dataset.all_episodes if masks else ())
    index, used = dataset.index, sorted({entry.calibration for entry in dataset.index.episodes})
    return {
        "kind": "dataset",
        "path": str(dataset.path),
        "format": index.format,
        "robot": dataset.robot.name,
        "rate": dataset.rate,
        "steps": sum(map(len, dataset.episodes)),
        "cameras": list(dataset.camera_names),
        "depth": list(index.depth),
        "calibrations": [describe_cameras(index.calibrations[number]) for number in used],
        "episodes": [
            with_fit(entry.model_dump(include={"name", "steps", "excluded", "warnings"}), fits)
            | {"calibration": used.index(entry.calibration)}
            for entry in index.episodes
        ],
    }


def describe_cameras(cameras: Mapping[str, Camera]) -> Description:
    return {name: camera.model_dump(mode="json") for name, camera in cameras.items()}


def print_bag(bag: Description) -> None:
    files = counted(len(bag["files"]), "file")
    say(f"{bag['path']}: a bag of {bag['seconds']:.1f} s, {bag['bytes'] / 1e6:.1f} MB in {files}.")
    rows = [
        (
            topic["name"],
            topic["type"],
            topic["messages"],
            f"{topic['messages'] / bag['seconds']:.1f}" if bag["seconds"] and topic["messages"] > 1 else "",
            " ".join(filter(None, ["x".join(map(str, topic.get("size") or ())), topic.get("encoding")])),
        )
        for topic in bag["topics"]
    ]
    print_table(("topic", "type", "messages", "Hz", "images"), rows)
    if bag["fault"]:
        say(*(f"{damage}." for damage in bag["damage"]), f"It does not convert. {bag['fault']}")
        return
    say(f"Robot: {bag['robot']}")
    print_cameras(bag["cameras"])
    print_episodes(bag["episodes"])


def print_dataset(dataset: Description) -> None:
    episodes = dataset["episodes"]
    excluded = sum(episode["excluded"] for episode in episodes)
    say(
        f"{dataset['path']}: a dataset of {dataset['robot']} at {dataset['rate']:g} Hz, with"
        f" {counted(len(episodes) - excluded, 'episode')} of {dataset['steps']} steps"
        + f", and {excluded} excluded" * bool(excluded)
        + f". Depth: {', '.join(dataset['depth']) or 'none'}."
    )
    for number, cameras in enumerate(dataset["calibrations"]):
        print_cameras(cameras, f"Calibration {number}, camera")
    rows = [(e["name"], e["steps"], e["calibration"], "yes" * e["excluded"]) for e in episodes]
    print_remarked(("episode", "steps", "calibration", "excluded"), rows, episodes)


def print_cameras(cameras: Description, label: str = "Camera") -> None:
    for name, camera in cameras.items():
        lens, pose = camera["intrinsics"], camera["extrinsics"]
        place = ", ".join(f"{metres:.3f}" for metres in pose["translation"])
        say(
            f"{label} '{name}': {lens['width']}x{lens['height']}, focal length {lens['fx']:.0f} px,"
            f" at ({place}) m in {pose['parent_frame']}"
        )
