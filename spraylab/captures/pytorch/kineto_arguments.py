"""Reads sizes, splits and groups from the `args` of a PyTorch profiler's events."""

from typing import Any

from spraylab.captures.model import MAX_RANKS
from spraylab.captures.pytorch.events import INPUT_ARGUMENT, PEER_ARGUMENT, SPLIT_OPERATOR, Event
from spraylab.captures.pytorch.groups import Groups
from spraylab.captures.traces.fields import label, listed, numbers, text, whole, wrong

# Records give PyTorch's names for types, and annotations those of C++.
_TYPES = {
    1: "byte, char, bool, signed char, unsigned char, qint8, quint8, bits8",
    2: "half, bfloat16, short, short int, uint16, unsigned short, short unsigned int, bits16",
    4: "float, int, uint32, unsigned int, qint32, complexhalf, complex<half>",
    8: "double, long, long int, long long, long long int, __int64, uint64, unsigned long, "
    "long unsigned int, complexfloat, complex<float>",
    16: "complexdouble, complex<double>",
}
_ELEMENT_BYTES = {name: size for size, names in _TYPES.items() for name in names.split(", ")}


def read_record(event: Event, args: dict[str, Any], groups: Groups) -> None:
    """Fills in the sizes, splits, peer and group of a `record_param_comms` event."""
    if event.kind != "barrier":
        width = element_bytes(args.get("dtype"))
        event.size = _bytes(args.get("In msg nelems"), width, "`In msg nelems`")
        if "Out msg nelems" in args:
            event.output_size = _bytes(args["Out msg nelems"], width, "`Out msg nelems`")
    if event.kind == "all_to_all":
        event.send_rows = numbers(args.get("In split size"), "`In split size`")
        event.receive_rows = numbers(args.get("Out split size"), "`Out split size`")
    if "Rank" in args:
        position = whole(args["Rank"], "`Rank`", MAX_RANKS - 1, -1)
        event.position = None if position < 0 else position
    peer_key = {"send": "Dst Rank", "receive": "Src Rank"}.get(event.kind)
    if peer_key and peer_key in args:
        event.global_peer = whole(args[peer_key], f"`{peer_key}`", MAX_RANKS - 1)
    _read_group(event, args, groups)


def _read_group(event: Event, args: dict[str, Any], groups: Groups) -> None:
    if "Process Group Name" in args:
        event.group_label = label(args["Process Group Name"], "`Process Group Name`")
    elif "Process Group ID" in args:
        event.group_label = str(args["Process Group ID"])
    if "Group size" in args:
        event.group_size = whole(args["Group size"], "`Group size`", MAX_RANKS, 1)
    if ranks := groups.written(args.get("Process Group Ranks"), event.group_size):
        event.group = ranks
        if event.group_size not in (None, len(ranks)):
            raise wrong(event.group_size, "`Group size`", f"the {len(ranks)} ranks listed")
    elif event.group_size:
        event.group = groups.strided(
            args.get("Global rank start", -1), args.get("Global rank stride", -1), event.group_size
        )


def read_annotation(event: Event, args: dict[str, Any]) -> None:
    """Fills in the size of a backend's annotation, if shapes were recorded."""
    if "Input Dims" not in args and "Input dims" not in args:
        return
    shapes = listed(args.get("Input Dims", args.get("Input dims")), "`Input Dims`")
    types = listed(args.get("Input type"), "`Input type`")
    if len(types) != len(shapes):
        raise wrong(types, "`Input type`", "one type for each input")
    if not shapes or event.kind == "barrier":
        return
    counts = [elements(shape) for shape in shapes]
    sizes = [count * element_bytes(name) for count, name in zip(counts, types, strict=True)]
    event.elements, event.size = sum(counts), whole(sum(sizes), f"the size of {event.name}")
    if event.kind == "all_to_all" and len(sizes) > 1:
        event.send_rows = sizes


def read_operator(event: Event, args: dict[str, Any]) -> None:
    """Fills in what a `c10d::` operator's inputs show: its length, peer and splits."""
    shapes = listed(args.get("Input Dims", []), "`Input Dims`")
    types = listed(args.get("Input type", []), "`Input type`")
    values = listed(args.get("Concrete Inputs", []), "`Concrete Inputs`")
    at = INPUT_ARGUMENT.get(event.kind, 0)
    # Older traces leave the shapes in a list of tensors out.
    if at < min(len(shapes), len(types)) and shapes[at]:
        tensors = listed(shapes[at], "`Input Dims`") if types[at] == "TensorList" else [shapes[at]]
        event.elements = sum(map(elements, tensors))
    at = PEER_ARGUMENT.get(event.name, len(values))
    if at < len(values) and values[at] != "":
        event.position = whole(values[at], f"the rank in {event.name}", MAX_RANKS - 1)
    if event.name == SPLIT_OPERATOR and len(values) > 4 and shapes and types:
        event.output_size = _bytes(elements(shapes[0]), element_bytes(types[0]), "an output")
        event.receive_rows = numbers(values[3], "a list of splits")
        event.send_rows = numbers(values[4], "a list of splits")


def element_bytes(name: object) -> int:
    """For a type as PyTorch or C++ names it."""
    bare = text(name, "an element type").lower().replace("c10::", "")
    if bare.startswith(("float8", "float4")):
        return 1
    if bare not in _ELEMENT_BYTES:
        raise wrong(name, "an element type", "one whose size is known")
    return _ELEMENT_BYTES[bare]


def _bytes(count: object, width: int, what: str) -> int:
    return whole(whole(count, what) * width, f"{what}, in bytes,")


def elements(shape: object) -> int:
    """How many a tensor of this shape has."""
    count = 1
    for length in listed(shape, "a tensor's shape"):
        count = whole(count * whole(length, "a tensor's length"), "a tensor's size")
    return count
