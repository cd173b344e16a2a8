"""The processes that train together: one, or those that `torchrun` started."""

import atexit
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn

from shadow_policy.devices import choose_device

PATIENCE = timedelta(hours=6)  # a machine waits while another still edits its frames


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader reads and writes the training folder, so machines need no shared disk."""
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values / self.size

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dense = tensor.detach().contiguous()
            dist.broadcast(dense, 0)
            tensor.detach().copy_(dense)

    def share(self, network: nn.Module) -> nn.Module:
        """The network as a module whose gradients and batch statistics are those of the whole team's batch."""
        if self.size == 1:
            return network
        if self.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d):
                    setattr(parent, name, TeamBatchNorm(child))
        return nn.parallel.DistributedDataParallel(network, broadcast_buffers=False, gradient_as_bucket_view=True)


class TeamBatchNorm(nn.modules.batchnorm._BatchNorm):
    """torch's own synchronised BatchNorm runs only on GPUs."""

    def __init__(self, original: nn.BatchNorm1d | nn.BatchNorm2d) -> None:
        super().__init__(original.num_features, original.eps, original.momentum)
        for name, tensor in original.state_dict(keep_vars=True).items():
            setattr(self, name, tensor)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return nn.functional.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        assert self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None
        x = x.float().movedim(1, -1)
        others, count = tuple(range(x.ndim - 1)), x[..., 0].numel() * dist.get_world_size()
        mean = _TeamSum.apply(x.sum(others)) / count
        variance = _TeamSum.apply((x - mean).square().sum(others)) / count
        self.running_mean.lerp_(mean.detach(), self.momentum or 0.1)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0.1)
        self.num_batches_tracked.add_(1)
        return ((x - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias).movedim(-1, 1)


class _TeamSum(torch.autograd.Function):
    @staticmethod
    def forward(_: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    backward = forward  # type: ignore[assignment]


def join_team(device_name: str) -> Team:
    device = choose_device(device_name, int(os.environ.get("LOCAL_RANK", 0)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Cluster schedulers set WORLD_SIZE too, for jobs that are no team.
    if not dist.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        return Team(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
        # Not sooner. If DDP outlives the group, it joins gloo's threads while it holds the lock that they wait for.
        atexit.register(dist.destroy_process_group)
    return Team(device, dist.get_rank(), dist.get_world_size())
