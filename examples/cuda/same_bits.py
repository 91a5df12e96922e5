"""Prints a hash of the result of each of many PyTorch operations on the GPU.

Run it before and after `fatlink shrink`, and compare the outputs. The libraries that it
loaded are listed on standard error.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Operation = Callable[[], Tensor]


def random(*shape: int, kind: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=kind)


def trained(model: nn.Module, data: Tensor) -> Tensor:
    """The weights after one step."""
    model = model.to("cuda", data.dtype)
    output = model(data)
    (output[0] if isinstance(output, tuple) else output).float().square().mean().backward()
    torch.optim.AdamW(model.parameters(), eps=1e-3, fused=True).step()
    return torch.cat([weight.flatten() for weight in model.parameters()])


def attention(backend: SDPBackend) -> Tensor:
    with sdpa_kernel(backend):
        inputs = (random(2, 8, 256, 64, kind=torch.bfloat16) for _ in range(3))
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)


def reduced_over_nccl() -> Tensor:
    distributed = torch.distributed
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    data = random(4096)
    distributed.all_reduce(data, op=distributed.ReduceOp.AVG)
    distributed.destroy_process_group()
    return data


def of_kind(kind: torch.dtype) -> Iterator[tuple[str, Operation]]:
    def data(*shape: int) -> Tensor:
        return random(*shape, kind=kind)

    def convolutions() -> nn.Module:
        layers = [nn.Conv2d(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*layers, nn.Conv2d(64, 64, 3, groups=64), nn.Conv2d(64, 128, 1))

    for rows, inner, columns in [(1, 777, 513), (129, 65, 33), (2048, 2048, 2048)]:
        yield (
            f"matmul {rows}",
            lambda m=rows, k=inner, n=columns: data(m, k) @ data(k, n),
        )
    yield "batched matmul", lambda: data(16, 64, 128) @ data(16, 128, 32)
    yield "linear", lambda: functional.linear(data(256, 512), data(128, 512), data(128))
    yield "convolutions", lambda: trained(convolutions(), data(8, 3, 64, 64))
    yield "conv3d", lambda: trained(nn.Conv3d(8, 16, 3), data(2, 8, 12, 12, 12))
    yield "transposed", lambda: trained(nn.ConvTranspose2d(16, 8, 4, 2), data(2, 16, 20, 20))
    yield "lstm", lambda: trained(nn.LSTM(64, 128, 2), data(20, 8, 64))
    yield "gru", lambda: trained(nn.GRU(64, 128), data(20, 8, 64))
    yield "transformer", lambda: trained(nn.TransformerEncoderLayer(64, 4), data(16, 4, 64))
    yield "sort", lambda: data(100_000).sort().values
    yield "topk", lambda: data(64, 5000).topk(10).values
    yield "unique", lambda: data(10_000).mul(8).round().unique()
    yield "softmax", lambda: data(64, 3000).log_softmax(-1)
    yield "layer norm", lambda: functional.layer_norm(data(64, 768), [768])
    yield "reductions", lambda: torch.stack(torch.var_mean(data(300, 300), 0))
    yield "elementwise", lambda: functional.gelu(data(9999)).tanh().exp().erf()
    yield "interpolate", lambda: functional.interpolate(data(1, 3, 32, 32), 75, mode="bilinear")


def operations() -> Iterator[tuple[str, Operation]]:
    for kind in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        yield from ((f"{name}, {kind}", operation) for name, operation in of_kind(kind))
    for backend in [
        SDPBackend.FLASH_ATTENTION,
        SDPBackend.EFFICIENT_ATTENTION,
        SDPBackend.CUDNN_ATTENTION,
    ]:
        yield backend.name, lambda backend=backend: attention(backend)
    for size in [1000, 1009, 4096]:
        yield f"fft {size}", lambda size=size: torch.fft.rfft2(random(64, size)).abs()
    linalg, one = torch.linalg, torch.ones((), device="cuda")
    yield "svd", lambda: linalg.svd(random(200, 100)).S
    yield "qr", lambda: linalg.qr(random(200, 100)).R
    yield "eigh", lambda: linalg.eigh(random(150, 150)).eigenvalues
    yield "solve", lambda: linalg.solve(random(300, 300), random(300, 4))
    yield "batched inverse", lambda: linalg.inv(random(32, 16, 16))
    yield "cholesky", lambda: linalg.cholesky(random(99, 500).cov())
    yield "complex matmul", lambda: (random(99, 99, kind=torch.complex64).matrix_power(3)).abs()
    yield "sparse", lambda: random(500, 500).relu().floor().to_sparse_csr() @ random(500, 8).round()
    yield "int8", lambda: torch._int_mm(random(64, 64).char(), random(64, 64).char())
    yield (
        "fp8",
        lambda: torch._scaled_mm(
            random(64, 64).to(torch.float8_e4m3fn),
            random(64, 64).to(torch.float8_e4m3fn).T,
            one,
            one,
            out_dtype=torch.bfloat16,
        ),
    )
    yield (
        "2:4 sparse",
        lambda: torch._cslt_sparse_mm(
            torch._cslt_compress(torch.tensor([0, 0, 1, 2.0]).tile(128, 32).half().cuda()),
            random(128, 128, kind=torch.float16),
        ),
    )
    yield "multinomial", lambda: random(8, 100).softmax(-1).multinomial(5)
    yield "nccl", reduced_over_nccl


def main() -> None:
    torch.use_deterministic_algorithms(True, warn_only=True)
    for name, operation in operations():
        torch.manual_seed(0)
        bits = operation().detach().contiguous().cpu().view(torch.uint8).numpy().tobytes()
        print(hashlib.sha256(bits).hexdigest()[:16], name)
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    loaded = sorted(path for path in mapped if "/libcu" in path or "/libtorch" in path)
    print(*loaded, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
