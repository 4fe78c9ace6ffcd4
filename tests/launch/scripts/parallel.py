"""Trains in each way that is named, and compares the result with one process's. It needs 4 ranks.

It knows nothing of spraylab, and passes under torchrun too.
"""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import all_to_all_single
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

dist.init_process_group("gloo")
RANK, RANKS, WIDTH, ROWS = dist.get_rank(), dist.get_world_size(), 64, 8
worst = 0.0


def mlp(layers=2):
    torch.manual_seed(0)
    return nn.Sequential(*(m for _ in range(layers) for m in (nn.Linear(WIDTH, WIDTH), nn.Tanh())))


def batch(step):
    return torch.randn(RANKS * ROWS, WIDTH, generator=torch.Generator().manual_seed(step))


def train(model, share=lambda rows: rows):
    optimiser = torch.optim.SGD(model.parameters(), lr=5)
    for step in range(3):
        optimiser.zero_grad()
        model(share(batch(step))).square().mean().backward()
        optimiser.step()
    return model


def own(rows):
    return rows.chunk(RANKS)[RANK]


def compare(found, expected):
    global worst
    for one, other in zip(found, expected, strict=True):
        one = one.full_tensor() if hasattr(one, "full_tensor") else one
        torch.testing.assert_close(one, other, rtol=1e-5, atol=1e-6)
        worst = max(worst, (one - other).abs().max().item())


def matches_one_process(model, layers=2):
    alone = train(mlp(layers))
    assert not torch.allclose(alone[0].weight, mlp(layers)[0].weight, atol=1e-4)
    compare(model.parameters(), alone.parameters())


def ddp(**options):
    model = nn.parallel.DistributedDataParallel(mlp(4), bucket_cap_mb=0.02, **options)
    matches_one_process(train(model, own), 4)


def static_graph():
    ddp(static_graph=True)


def unused_parameters():
    ddp(find_unused_parameters=True, gradient_as_bucket_view=True)


def hook():
    model = nn.parallel.DistributedDataParallel(mlp(), bucket_cap_mb=0.02)
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    matches_one_process(train(model, own))


def compiled():
    model = nn.parallel.DistributedDataParallel(mlp())
    train(torch.compile(model, backend="eager"), own)
    matches_one_process(model)


def fsdp2(shape=(RANKS,)):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    model = mlp()
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    matches_one_process(train(model, own))


def hybrid():
    fsdp2((2, 2))


def tensor_parallel():
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    model = parallelize_module(mlp(), init_device_mesh("cpu", (RANKS,)), plan, src_data_rank=None)
    matches_one_process(train(model))


def pipeline():
    whole, rows, loss = mlp(RANKS), batch(0), nn.functional.mse_loss
    part = copy.deepcopy(whole[2 * RANK : 2 * RANK + 2])
    stage = PipelineStage(part, RANK, RANKS, torch.device("cpu"))
    schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=loss)
    schedule.step(*[rows] * (RANK == 0), target=rows.flip(0) if RANK == RANKS - 1 else None)
    loss(whole(rows), rows.flip(0)).backward()
    compare([p.grad for p in part.parameters()], [p.grad for p in whole[2 * RANK].parameters()])


def subgroups():
    groups = [dist.new_group([0, 2], backend="gloo"), dist.new_group([1, 3])]
    model = nn.parallel.DistributedDataParallel(mlp(), process_group=groups[RANK % 2])
    matches_one_process(train(model, lambda rows: rows.chunk(2)[RANK // 2]))


def moe():
    torch.manual_seed(0)
    router, experts = nn.Linear(WIDTH, RANKS), [nn.Linear(WIDTH, WIDTH) for _ in range(RANKS)]
    expert, tokens = copy.deepcopy(experts[RANK]), own(batch(0)).clone().requires_grad_()
    choices = router(tokens).argmax(dim=1)
    sending = choices.bincount(minlength=RANKS)
    receiving = torch.empty_like(sending)
    dist.all_to_all_single(receiving, sending)
    sending, receiving = sending.tolist(), receiving.tolist()
    assert RANK or len(set(sending)) > 1
    ordered = tokens[choices.argsort(stable=True)]
    arrived = all_to_all_single(ordered, receiving, sending, dist.group.WORLD)
    back = all_to_all_single(expert(arrived), sending, receiving, dist.group.WORLD)
    back.square().sum().backward()

    rows = batch(0).requires_grad_()
    chosen = router(rows).argmax(dim=1)
    sum(experts[n](rows[chosen == n]).square().sum() for n in range(RANKS)).backward()
    compare([expert.weight.grad, tokens.grad], [experts[RANK].weight.grad, own(rows.grad)])
    if RANK == 0:
        print(
            "tokens that left their ranks:",
            (chosen != torch.arange(len(rows)) // ROWS).sum().item(),
        )


for name in sys.argv[1:]:
    worst = 0.0
    globals()[name]()
    print(f"rank {RANK}: {name} is within {worst:.1e}")
dist.destroy_process_group()
