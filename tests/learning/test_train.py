import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from diffusers.optimization import get_cosine_schedule_with_warmup
from diffusers.training_utils import EMAModel
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks._demonstrations import TARGET
from shadow_core.errors import ConfigError, ShadowError
from shadow_core.poses import ToolTarget
from shadow_data.dataset import Dataset
from shadow_policy.checkpoint import CheckpointError, checkpoints, read_info, under
from shadow_policy.policy import Policy
from shadow_training.frames import FrameEditor
from shadow_training.learner import ema_decay, learning_rate
from shadow_training.loop import TrainingError
from shadow_training.presets import PRESETS
from shadow_training.train import train
from tests.learning.recipes import PAPER, RECIPES, SMALL, TARGETS


class Killed(BaseException):
    pass


def quietly(dataset, out, preset=SMALL, **options):
    return train(dataset, TARGETS, out, **{"preset": preset, "on_progress": lambda *_: None, **options})


def killed_after(step):
    def on_progress(done, _):
        if done == step:
            raise Killed

    return on_progress


def command(dataset, out, recipe, *launcher):
    (preset := out.with_suffix(".yaml")).write_text(
        "base: small\n" + recipe.to_yaml() + "position_unit: null\n" * recipe.ema
    )
    arguments = ["train", dataset, "--target", TARGET, "--preset", preset, "--out", out]
    return [sys.executable, *launcher, "-m", "shadow_bringup", *map(str, arguments)]


def weights(path):
    return under("network.", load_file(path))


def test_a_policy_learns_the_demonstrated_poses(demonstrations, tmp_path):
    recipe, data = SMALL.replace(steps=150, batch=16, validation=0), Dataset(demonstrations)
    policy = Policy.load(quietly(demonstrations, tmp_path, recipe, cameras=["camera"], tool_state=True))
    edit, episode, gaps = FrameEditor(data, policy.info.edit), data.episodes[1], []
    for step in range(episode.start + 1, episode.stop):
        chunk = policy.predict([edit(episode, step - 1), edit(episode, step)], seed=step)
        gaps.append(chunk[0].base_from_tool.distance_to(ToolTarget.from_action(data.action[step]).base_from_tool))
        actions = np.array([target.to_action() for target in chunk])[:, [0, 1, 2, 9]]
        shown = data.action[:, [0, 1, 2, 9]]
        assert (shown.min(0) - 1e-6 <= actions).all() and (actions <= shown.max(0) + 1e-6).all()
        assert chunk[0].base_from_tool.rotation[2, 2] == pytest.approx(-1, abs=1e-5)  # never tilted, as none was
    metres, radians = np.median(gaps, axis=0)
    assert metres < 0.03 and radians < 0.2
    first, again, other = (policy.predict([edit(episode, episode.start)], seed) for seed in (1, 1, 2))
    assert first == again != other and len(first) == 4


@pytest.mark.parametrize("preset", RECIPES)
def test_a_resumed_run_has_the_weights_of_an_unbroken_one(preset, demonstrations, tmp_path):
    recipe = RECIPES[preset]
    unbroken = quietly(demonstrations, tmp_path / "unbroken", recipe)
    with pytest.raises(Killed):
        quietly(demonstrations, tmp_path / "broken", recipe, save_seconds=0, keep=2, on_progress=killed_after(3))
    assert [read_info(path).origin["step"] for path in checkpoints(tmp_path / "broken")] == [2, 3]
    (tmp_path / "broken/.resume.0123abcd.partial.safetensors").write_bytes(b"cut short by the kill")
    seen = []
    resumed = quietly(demonstrations, tmp_path / "broken", recipe, on_progress=lambda done, _: seen.append(done))
    assert seen == [3, 4, 5, 6]
    assert read_info(resumed).digest == read_info(unbroken).digest
    assert not list(resumed.parent.glob("*resume*"))
    assert quietly(demonstrations, tmp_path / "broken", recipe, on_progress=killed_after(6)) == resumed


@pytest.mark.parametrize("preset", RECIPES)
def test_two_processes_reach_the_weights_of_one(preset, demonstrations, tmp_path):
    recipe = RECIPES[preset].replace(steps=3, learning_rate=1e-4)
    alone = weights(quietly(demonstrations, tmp_path / "alone", recipe))
    other = weights(quietly(demonstrations, tmp_path / "start", recipe.replace(learning_rate=1e-12)))
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command(demonstrations, tmp_path / "team", recipe, *launcher), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "on 2 × cpu" in done.stderr, done.stderr
    team = weights(checkpoints(tmp_path / "team")[-1])
    learnt = [name for name in alone if "running" not in name]
    apart, moved = (torch.cat([(alone[name] - side[name]).ravel() for name in learnt]).norm() for side in (team, other))
    torch.testing.assert_close(team, alone, atol=3e-4, rtol=1e-3)
    print(f"{preset}: apart by {apart:.2g} after moving {moved:.2g}")
    # Adam turns the rounding of a gradient near zero into a whole step, for a few weights.
    assert apart < 0.01 * moved


def test_micro_batches_give_the_same_weights(demonstrations, tmp_path):
    whole, parts = (weights(quietly(demonstrations, tmp_path / str(n), PAPER, steps=2, micro_batch=n)) for n in (8, 3))
    assert torch.cat([(whole[name] - parts[name]).ravel() for name in whole]).abs().mean() < 1e-7


def test_a_signal_saves_before_it_stops(demonstrations, tmp_path):
    with pytest.raises(TrainingError, match="saved at step 3 of 6"):
        quietly(demonstrations, tmp_path, on_progress=lambda done, _: done == 2 and signal.raise_signal(signal.SIGTERM))
    assert read_info(tmp_path).origin["step"] == 3
    with pytest.raises(ConfigError, match="its seed was 0, not 1"):
        quietly(demonstrations, tmp_path, seed=1)
    with (tmp_path / "resume.safetensors").open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(b"damaged!")
    with pytest.raises(CheckpointError, match="damaged"):
        quietly(demonstrations, tmp_path)


def test_a_diverged_run_stops_and_saves_nothing_broken(demonstrations, tmp_path):
    with pytest.raises(TrainingError, match=r"The loss became (nan|inf) by step \d"):
        quietly(demonstrations, tmp_path, SMALL.replace(learning_rate=1e30))
    assert not checkpoints(tmp_path)


def test_init_goes_on_from_a_checkpoint_in_mixed_precision(demonstrations, tmp_path):
    first = quietly(demonstrations, tmp_path / "first", steps=1, cameras=["camera"])
    second = quietly(demonstrations, tmp_path / "second", PAPER, steps=1, init=first, precision="bf16")
    assert read_info(second).network == read_info(first).network
    before, after = (weights(path)["denoiser.out.weight"] for path in (first, second))
    assert 0 < (before - after).abs().max() <= 1.01e-4  # one step of Adam


def test_curves_validation_and_pictures_are_logged(demonstrations, tmp_path):
    info = read_info(quietly(demonstrations, tmp_path))
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert {"loss/training", "loss/validation", "validation_error_mm"} <= set(events.Tags()["scalars"])
    assert events.Tags()["images"] == ["edited/camera", "edited/side"]
    assert events.Scalars("loss/validation")[-1].value == pytest.approx(info.origin["loss/validation"])


def test_a_folder_with_other_files_or_another_run_is_left_alone(demonstrations, tmp_path):
    shutil.copy(demonstrations / "shadow.json", tmp_path)
    with pytest.raises(ConfigError, match="not empty"):
        quietly(demonstrations, tmp_path)
    with pytest.raises(ShadowError, match="Another run is training"):
        quietly(demonstrations, tmp_path / "run", on_progress=lambda *_: quietly(demonstrations, tmp_path / "run"))


def test_the_command_trains_without_ros(demonstrations, tmp_path):
    done = subprocess.run(
        command(demonstrations, tmp_path / "run", SMALL, "-X", "importtime"), capture_output=True, text=True
    )
    assert done.stdout.strip() == str(checkpoints(tmp_path / "run")[-1]), done.stderr[-2000:]
    assert " torch\n" in done.stderr and "rclpy" not in done.stderr


def test_schedules_are_those_of_diffusers():
    recipe, weight = PRESETS["paper_sim_84"], torch.zeros(1, requires_grad=True)
    cosine = get_cosine_schedule_with_warmup(torch.optim.SGD([weight], 1), 500, 20_000).lr_lambdas[0]
    average = EMAModel([weight], use_ema_warmup=True, power=0.75)
    for step in (500, 501, 7000, 19_999):
        assert learning_rate(recipe, step, 20_000) == pytest.approx(1e-4 * cosine(step))
    for step in (0, 1, 2, 100, 10**7):
        assert ema_decay(step) == pytest.approx(average.get_decay(step))
