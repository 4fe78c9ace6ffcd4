"""The process group whose calls cross the fabric. PyTorch decides its methods' names and forms."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from typing import Any

import torch
from torch import distributed
from torch.distributed import ReduceOp

from spraylab.host.live.calls import EMPTY, MOST_TAG, Collective, Group
from spraylab.launch.client import UnsupportedError, Work, client, refusal, untraced
from spraylab.launch.protocol import Outcome, Receive, Send
from spraylab.launch.tensors import Tensor, overlap, packed, reduction, size_of, unpack
from spraylab.workload.work import Kind

NAME = "spraylab"
Tensors = Sequence[Tensor]


@untraced
class FabricGroup(distributed.ProcessGroup):  # type: ignore[misc]
    """Ranks in its arguments are positions in the group."""

    _device_types = (torch.device("cpu"),)

    def __init__(self, options: Any, _backend_options: object = None) -> None:
        super().__init__(options.group_rank, options.group_size)
        self._place, self._count = options.group_rank, options.group_size
        ranks = tuple(options.global_ranks_in_group or range(self._count))
        self._group = Group(ranks, options.group_id)
        self._name, self._description = options.group_id, ""
        self._store = options.store
        # The calls that may not have ended, and the last one before a coalesced batch.
        self._open: dict[int, tuple[Collective | Send | Receive, Tensors]] = {}
        self._coalescing: tuple[ExitStack, int] | None = None
        client().join(self._group)

    def _start(
        self, call: Collective | Send | Receive, tensors: Tensors, finish: Callable[[Outcome], None]
    ) -> Work:
        def end(outcome: Outcome) -> None:
            del self._open[number]
            finish(outcome)

        number = client().start(call, end)
        self._open[number] = call, tensors
        # As in NCCL, a collective has ended only once the group's earlier ones have.
        numbers = list(self._collectives()) if isinstance(call, Collective) else [number]
        return Work(self, numbers, tensors)

    def _collectives(self) -> dict[int, Tensors]:
        return {n: own for n, (call, own) in self._open.items() if isinstance(call, Collective)}

    def _follow(self, tensors: Iterable[Tensor | None]) -> None:
        """NCCL runs a group's calls in turn, so a script may give one's result to the next."""
        used = [tensor for tensor in tensors if tensor is not None]
        for number, filled in self._collectives().items():
            if any(overlap(*pair) for pair in product(used, filled)):
                client().wait([number])

    def _whole(
        self, kind: Kind, outputs: Tensors, inputs: Tensors, root: int = 0, operator: Any = None
    ) -> Work:
        """A call on one array, whose result fills `outputs` in turn."""
        self._follow([*inputs, *outputs])
        how, is_mean = (None, False) if operator is None else reduction(inputs[0], operator)
        call = Collective(kind, self._group, [packed(*inputs)], root, how)
        factor = {"all_gather": self._count, "reduce_scatter": 1 / self._count}.get(kind, 1)
        if outputs and sum(map(size_of, outputs)) != round(call.size * factor, 6):
            raise ValueError(f"the output of {kind} does not fit its input on {self._count} ranks")

        def finish(outcome: Outcome) -> None:
            if outputs:
                unpack(outcome.contents[0], outputs)
            for output in outputs if is_mean else ():
                output.data.div_(self._count)

        return self._start(call, outputs or inputs, finish)

    def _direct(
        self, kind: Kind, outputs: Sequence[Tensor | None], inputs: Tensors, root: int = 0
    ) -> Work:
        """There is an output and an input for each position, where None stands for nothing."""
        if len(outputs) != self._count or len(inputs) != self._count:
            raise ValueError(f"{kind} needs a tensor for each of {self._count} ranks")
        self._follow([*inputs, *outputs])
        parts = [EMPTY if own is None else packed(own) for own in inputs]
        expected = [0 if own is None else size_of(own) for own in outputs]

        def finish(outcome: Outcome) -> None:
            for contents, output in zip(outcome.contents, outputs, strict=True):
                unpack(contents, [] if output is None else [output])

        call = Collective(kind, self._group, parts, root, None, expected)
        return self._start(call, [own for own in outputs if own is not None], finish)

    def _together(self, works: Iterable[Work]) -> Work:
        with client().batch():
            made = list(works)
        numbers = sorted({number for work in made for number in work.numbers})
        return Work(self, numbers, [tensor for work in made for tensor in work.tensors])

    def _only_at(self, root: int, tensor: Tensor) -> list[Tensor | None]:
        return [tensor if place == root else None for place in range(self._count)]

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        """Each tensor is a call of its own."""
        operator = getattr(opts, "reduceOp", ReduceOp.SUM if opts is None else opts)
        tensors = tensors if isinstance(tensors, list | tuple) else [tensors]
        return self._together(self._whole("all_reduce", [t], [t], 0, operator) for t in tensors)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        """Only the root's tensor changes."""
        outputs = tensors if opts.rootRank == self._place else []
        return self._whole("reduce", outputs, tensors, opts.rootRank, opts.reduceOp)

    def broadcast(self, tensors: Tensors, opts: Any) -> Work:
        """The root's tensor stays as it is."""
        outputs = [] if opts.rootRank == self._place else tensors
        return self._whole("broadcast", outputs, tensors, opts.rootRank)

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        """Into a list of tensors. If their sizes differ, each rank sends straight to each."""
        [own], [tensor] = outputs, inputs
        if len(set(map(size_of, own))) > 1:
            return self._direct("all_to_all", own, [tensor] * self._count)
        return self._whole("all_gather", own, inputs)

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list like `inputs` for each rank."""
        return self._whole("all_gather", [tensor for own in outputs for tensor in own], inputs)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        """Into one tensor."""
        return self._whole("all_gather", [output], [tensor])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        """Several at once."""
        return self._together(map(self.all_gather_single, outputs, inputs))

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        """Of a list of tensors."""
        [own] = inputs
        if len(set(map(size_of, own))) > 1:
            raise UnsupportedError("a reduce_scatter of tensors that differ in size", "pad them")
        return self._whole("reduce_scatter", outputs, own, 0, opts.reduceOp)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        """Of one tensor."""
        operator = getattr(opts, "reduceOp", ReduceOp.SUM)
        return self._whole("reduce_scatter", [output], [tensor], 0, operator)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        """Several at once."""
        pairs = zip(outputs, inputs, strict=True)
        return self._together(self.reduce_scatter_single(*pair, opts) for pair in pairs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        """Of lists of tensors."""
        return self._direct("all_to_all", outputs, inputs)

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work:
        """With no numbers of rows, the shares are equal."""
        work = self.alltoall(self._shares(output, output_rows), self._shares(tensor, input_rows))
        work.tensors = [output]
        return work

    def _shares(self, tensor: Tensor, rows: Sequence[int]) -> Tensors:
        if not rows and len(tensor) % self._count:
            raise ValueError(f"{self._count} ranks cannot share {len(tensor)} rows equally")
        return list(tensor.data.split(list(rows or [len(tensor) // self._count] * self._count)))

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        """Only the root has `outputs`."""
        root = opts.rootRank
        own = outputs[0] if root == self._place else [None] * self._count
        return self._direct("gather", own, self._only_at(root, inputs[0]), root)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        """Only the root has `inputs`."""
        root = opts.rootRank
        own = inputs[0] if root == self._place else [None] * self._count
        return self._direct("scatter", self._only_at(root, outputs[0]), own, root)

    def barrier(self, opts: Any = None) -> Work:
        """The futures of the group's earlier calls have their results by its end."""
        work = self._start(Collective("barrier", self._group), [], lambda _: None)
        work.earlier = [own for own in client().promised if own.group is self]
        return work

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        """It ends once the peer's NIC has it, whether or not the peer has called `recv`."""
        self._follow(tensors)
        call = Send(self._group.ranks[peer], self._tag(tag), packed(*tensors))
        return self._start(call, tensors, lambda _: None)

    def recv(self, tensors: Tensors, peer: int | None, tag: int = 0) -> Work:
        """From a position, or with None from any."""

        def finish(outcome: Outcome) -> None:
            unpack(outcome.contents[0], tensors)
            work.source = self._group.ranks.index(outcome.source or 0)

        source = None if peer is None else self._group.ranks[peer]
        call = Receive(source, self._tag(tag), sum(map(size_of, tensors)))
        work = self._start(call, tensors, finish)
        return work

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        """From whichever rank sends first."""
        return self.recv(tensors, None, tag)

    def _tag(self, tag: int) -> int:
        """Each group has tags of its own."""
        return zlib.crc32(f"{self._group.name} {tag}".encode()) & MOST_TAG

    def _start_coalescing(self, device: object) -> None:
        self._coalescing = ExitStack(), max(self._open, default=-1)
        self._coalescing[0].enter_context(client().batch())

    def _end_coalescing(self, device: object) -> Work:
        assert self._coalescing
        batch, last = self._coalescing
        batch.close()
        return Work(self, [number for number in self._open if number > last], [])

    # The names that some callers still use.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    alltoall_base = all_to_all_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    split_group = refusal("split_group", "use new_group")
    merge_remote_group = refusal("merge_remote_group")
    _register_on_completion_hook = refusal("hooks on the completion of calls")
    _get_backend = refusal("calls of Gloo's or NCCL's own objects")

    def get_group_store(self) -> Any:
        """The store that it was made with."""
        return self._store

    def shutdown(self) -> None:
        """Its calls go on without it."""

    def abort(self) -> None:
        """The same."""

    def set_timeout(self, timeout: object) -> None:
        """No call has one."""

    # PyTorch's C++ looks these up by name.
    def getBackendName(self) -> str:  # noqa: N802
        return NAME

    def getGroupName(self) -> str:  # noqa: N802
        return str(self._name)

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description
