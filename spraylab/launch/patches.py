"""Changes PyTorch, as a launched process imports it, so that no call can go round the fabric."""

import os
import random
import sys
import threading
from importlib import import_module
from typing import Any

import torch
from torch import distributed
from torch.distributed import distributed_c10d as c10d

from spraylab.launch import protocol
from spraylab.launch.client import client, is_rank, refusal, require_rank
from spraylab.launch.process_group import NAME, FabricGroup


def install() -> None:
    """`hook/sitecustomize.py` calls this, in the rank and in any Python that it starts."""
    distributed.Backend.register_backend(NAME, FabricGroup, extended_api=True, devices=["cpu"])
    _replace_backends()
    _replace_stores()
    _follow_futures()
    _refuse_the_rest()
    if is_rank():
        # A script that sets no seed then repeats too.
        torch.manual_seed(random.Random(os.environ[protocol.SEED]).getrandbits(63))


def _replace(name: str, value: object) -> None:
    for module in (distributed, c10d):
        setattr(module, name, value)


def _replace_backends() -> None:
    """PyTorch tries its own backends before any plug-in, so the name itself must be changed."""
    make_group, batch = c10d._new_process_group_helper, c10d.batch_isend_irecv

    def new_group(size: int, rank: int, members: Any, _: object, *rest: Any, **named: Any) -> Any:
        require_rank()
        given = {"world size": (size, "WORLD_SIZE"), "rank": (rank, "RANK")}
        for what, (value, variable) in given.items() if not members else ():
            if value != launched[variable]:
                raise ValueError(f"the {what} is {launched[variable]} in this launch, not {value}")
        if os.environ[protocol.IS_TIMED]:
            # An optimiser imports this, which takes seconds. No clock has started yet.
            import_module("torch._dynamo")
        named |= {"device_id": None, "backend_options": None}
        return make_group(size, rank, members, distributed.Backend(NAME), *rest, **named)

    def batch_isend_irecv(p2p_op_list: Any) -> Any:
        with client().batch():
            return batch(p2p_op_list)

    def monitored_barrier(group: Any = None, *_: object, **__: object) -> None:
        distributed.barrier(group)

    launched = {name: int(os.environ[name]) for name in ("WORLD_SIZE", "RANK")}
    c10d._new_process_group_helper = new_group
    c10d._get_default_timeout = lambda _: c10d.default_pg_timeout
    _replace("batch_isend_irecv", batch_isend_irecv)
    _replace("monitored_barrier", monitored_barrier)


def _replace_stores() -> None:
    """A TCP store would listen on every interface of the machine. A file serves as well."""

    class FileBacked(distributed.FileStore):  # type: ignore[misc]
        def __init__(self, host_name: str = "", port: int = 0, *_: object, **__: object) -> None:
            require_rank()
            super().__init__(f"{os.environ[protocol.STORES]}-{port}", -1)
            self.host, self.port = host_name, port

    distributed.TCPStore = torch._C._distributed_c10d.TCPStore = FileBacked
    sys.modules["torch.distributed.rendezvous"].TCPStore = FileBacked  # type: ignore[attr-defined]


def _follow_futures() -> None:
    """Nothing runs in the background, so whoever waits for a future must move the calls on."""
    future = torch._C.Future
    wait, done, wait_all = future.wait, future.done, torch.futures.wait_all

    def promised() -> list[Any]:
        is_main = threading.current_thread() is threading.main_thread()
        return client().promised if is_rank() and is_main else []

    def waiting(self: Any) -> Any:
        while not done(self) and promised():
            promised()[0].wait()
        return wait(self)

    def asking(self: Any) -> bool:
        while not done(self) and promised() and promised()[0].is_completed():
            pass
        return bool(done(self))

    def waiting_for_all(futures: Any) -> Any:
        for own in futures:
            own.wait()
        return wait_all(futures)

    future.wait, future.done, torch.futures.wait_all = waiting, asking, waiting_for_all


def _refuse_the_rest() -> None:
    # A function for each, since the compiler keeps a table of them.
    for name in ("_lazy_init", "set_device"):
        advice = "its ranks run on the CPU, so make the script's device 'cpu'"
        setattr(torch.cuda, name, refusal("CUDA", advice))
    for name in ("ProcessGroupGloo", "ProcessGroupNCCL", "ProcessGroupMPI", "ProcessGroupUCC"):
        if made := getattr(c10d, name, None):
            made.__init__ = refusal(f"a {name} of the script's own", "use init_process_group")
    if distributed.rpc.is_available():
        distributed.rpc.init_rpc = refusal("torch.distributed.rpc")
    distributed._register_builtin_comm_hook = refusal(
        "DDP's built-in hooks", "give register_comm_hook one of default_hooks"
    )
    _replace("split_group", refusal("split_group", "use new_group"))
