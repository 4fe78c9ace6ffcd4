"""Turns tensors into the bytes that travel, and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed import ReduceOp

from spraylab.host.live.calls import Contents, Reduction
from spraylab.launch.client import UnsupportedError
from spraylab.wire.mrc import MAX_MESSAGE_BYTES

Tensor = Any

_OPERATORS = {
    "SUM": "sum", "AVG": "sum", "PRODUCT": "product", "MIN": "min", "MAX": "max", "BAND": "and",
    "BOR": "or", "BXOR": "xor",
}  # fmt: skip


def size_of(tensor: Tensor) -> int:
    """In bytes. Raises UnsupportedError for one that cannot travel."""
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"tensors on the device {tensor.device}", "keep them on the CPU")
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise UnsupportedError("sparse or quantised tensors", "make them dense")
    if (size := int(tensor.numel() * tensor.element_size())) > MAX_MESSAGE_BYTES:
        raise UnsupportedError(f"a tensor of {size:,} bytes", "one WRITE holds under 4 GiB")
    return size


def overlap(one: Tensor, other: Tensor) -> bool:
    """Whether the stretches of memory that they span meet."""

    def end(tensor: Tensor) -> int:
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return int(tensor.data_ptr() + (last + 1) * tensor.element_size())

    if not (size_of(one) and size_of(other)):
        return False
    return bool(one.data_ptr() < end(other) and other.data_ptr() < end(one))


def packed(*tensors: Tensor) -> Contents:
    """Their elements, one after another."""
    flat = (
        own.detach().resolve_conj().resolve_neg().reshape(-1) for own in tensors if size_of(own)
    )
    # A copy, since PyTorch calls one element contiguous whatever its stride.
    dense = (own.clone(memory_format=torch.contiguous_format) for own in flat)
    return Contents.of(b"".join(own.view(torch.uint8).numpy().tobytes() for own in dense))


def unpack(contents: Contents, tensors: Sequence[Tensor]) -> None:
    """The reverse of `packed`. Raises RuntimeError unless they have room for exactly that."""
    if contents.size != (room := sum(map(size_of, tensors))):
        raise RuntimeError(f"{contents.size:,} bytes arrived for a tensor of {room:,}")
    data, start = contents.whole(), 0
    for tensor in filter(size_of, tensors):
        end = start + size_of(tensor)
        values = torch.frombuffer(bytearray(data[start:end]), dtype=tensor.dtype)
        # Through `data`, or autograd would take the tensor to have been changed in place.
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values.view(tensor.shape))
        start = end


def reduction(tensor: Tensor, operator: Any) -> tuple[Reduction, bool]:
    """How to combine it, and whether the result is then divided by the number of ranks."""
    name = next((own for own in _OPERATORS if operator == getattr(ReduceOp, own)), None)
    dtype = str(tensor.dtype).removeprefix("torch.")
    if name is None:
        raise UnsupportedError("the reduction PREMUL_SUM", "multiply first, and use SUM")
    is_whole = not (tensor.is_floating_point() or tensor.is_complex())
    if (name == "AVG" and is_whole) or (name.startswith("B") and not is_whole):
        raise UnsupportedError(f"the reduction {name} of {dtype}")
    return Reduction(dtype, _OPERATORS[name]), name == "AVG"
