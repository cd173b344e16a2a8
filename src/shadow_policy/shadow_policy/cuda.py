"""Inference on a GPU. At batch 1 the time goes into launching kernels, so the denoiser runs as one CUDA graph."""

import copy

import torch
from torch import Tensor, nn

WARM_UP_CALLS = 3  # cuDNN chooses its algorithms, and allocates, in the first calls; a capture allows neither


class Graphed(nn.Module):
    """Captures on its first call, for those inputs' shapes."""

    def __init__(self, module: nn.Module, half: bool) -> None:
        super().__init__()
        self.kind = torch.float16 if half else torch.float32
        self.module = copy.deepcopy(module).half() if half else module
        self._graph: torch.cuda.CUDAGraph | None = None

    @torch.inference_mode()
    def forward(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(inputs[0].device):
            graph = self._graph = self._graph or self._capture(inputs)
            for held, tensor in zip(self._inputs, inputs, strict=True):
                held.copy_(tensor)
            graph.replay()
            return self._output.to(torch.float32, copy=True)

    def _capture(self, inputs: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        self._inputs = [tensor.to(self.kind, copy=True) for tensor in inputs]
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_CALLS):
                self.module(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)
        # Other nodes' threads may use the GPU meanwhile.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._output: Tensor = self.module(*self._inputs)
        return graph
