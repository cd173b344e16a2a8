from itertools import product

import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler

from shadow_policy.config import DenoiserConfig, DiffusionConfig, Input, NetworkConfig
from shadow_policy.network import DiffusionPolicy
from shadow_policy.schedule import corrupt

SCHEDULES = ("squaredcos_cap_v2", "linear", "scaled_linear")


def theirs(config):
    made = (DDIMScheduler if config.sampler == "ddim" else DDPMScheduler)(
        num_train_timesteps=config.train_steps,
        beta_start=config.betas[0],
        beta_end=config.betas[1],
        beta_schedule=config.schedule,
        prediction_type=config.prediction,
        clip_sample=config.clip is not None,
        clip_sample_range=config.clip or 1.0,
    )
    made.set_timesteps(config.steps)
    return made


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_training_adds_the_noise_of_diffusers(schedule):
    config = DiffusionConfig(schedule=schedule, prediction="v_prediction")
    clean, noise = torch.randn((2, 100, 4, 10), generator=torch.Generator().manual_seed(0))
    timesteps = torch.arange(100)
    noisy, wanted = corrupt(config, clean, noise, timesteps)
    assert torch.equal(noisy, theirs(config).add_noise(clean, noise, timesteps))
    assert torch.equal(wanted, theirs(config).get_velocity(clean, noise, timesteps))
    assert corrupt(config.replace(prediction="sample"), clean, noise, timesteps)[1] is clean
    assert corrupt(config.replace(prediction="epsilon"), clean, noise, timesteps)[1] is noise


@pytest.mark.parametrize("sampler", ["ddim", "ddpm"])
@pytest.mark.parametrize("prediction", ["epsilon", "sample", "v_prediction"])
def test_sampling_takes_the_steps_of_diffusers(sampler, prediction):
    torch.manual_seed(0)
    denoiser = DenoiserConfig(channels=(8,), kernel=1, time_features=4, groups=1, final_groups=1)
    network = DiffusionPolicy(NetworkConfig(inputs=(Input(terms=("position",)),), denoiser=denoiser)).eval()
    state, noise = torch.randn(2, 2, 3), torch.randn(2, 16, 10)
    features = network.encode({}, state)
    for schedule, clip, (steps, train_steps) in product(SCHEDULES, (None, 0.7), [(7, 100), (12, 12), (1, 50)]):
        config = DiffusionConfig(
            sampler=sampler, prediction=prediction, schedule=schedule, clip=clip, steps=steps, train_steps=train_steps
        )
        scheduler, expected = theirs(config), noise
        generators = [torch.Generator().manual_seed(seed) for seed in (1, 2)]
        with torch.no_grad():
            for timestep in scheduler.timesteps:
                output = network.denoiser(expected, network.conditioning(timestep.repeat(2), features))
                expected = scheduler.step(output, timestep, expected, generator=generators).prev_sample
        got = network.sample({}, state, noise, [torch.Generator().manual_seed(seed) for seed in (1, 2)], config)
        assert (got - expected).abs().max() <= 1e-4 * expected.abs().max(), config
