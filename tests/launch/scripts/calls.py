"""Makes each call of torch.distributed, and checks its result. Its argument is the backend."""

import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

dist.init_process_group(*sys.argv[1:])
rank, ranks = dist.get_rank(), dist.get_world_size()
everyone = range(ranks)


def of(other, count=30_001, dtype=torch.float32):
    return (torch.arange(count) % 7 + other).to(dtype)


def check(found, expected):
    assert torch.equal(found, expected), (found, expected)


for dtype in (
    torch.float32,
    torch.float64,
    torch.bfloat16,
    torch.float16,
    torch.int64,
    torch.uint8,
):
    tensor = of(rank, dtype=dtype)
    dist.all_reduce(tensor)
    check(tensor, sum(of(other, dtype=dtype) for other in everyone))
stacked = torch.stack([of(other) for other in everyone])
for op, expected in {
    dist.ReduceOp.MAX: stacked.amax(0),
    dist.ReduceOp.MIN: stacked.amin(0),
    dist.ReduceOp.PRODUCT: stacked.prod(0),
    dist.ReduceOp.AVG: stacked.sum(0) / ranks,
}.items():
    tensor = of(rank)
    dist.all_reduce(tensor, op)
    check(tensor, expected)
for tensor in (torch.tensor(1.0), torch.ones(0), torch.ones(4, 6).t(), torch.ones(9)[::3]):
    dist.all_reduce(tensor)
    check(tensor, torch.full(tensor.shape, float(ranks)))

tensor = of(rank)
dist.broadcast(tensor, ranks - 1)
check(tensor, of(ranks - 1))
tensor = of(rank)
dist.reduce(tensor, 1)
check(tensor, stacked.sum(0) if rank == 1 else of(rank))
gathered = torch.empty_like(stacked)
dist.all_gather(list(gathered), of(rank))
check(gathered, stacked)
dist.all_gather_single(gathered.zero_().view(-1), of(rank))
check(gathered, stacked)
dist.reduce_scatter_single(tensor, stacked.flatten())
check(tensor, of(rank) * ranks)
dist.reduce_scatter(tensor.zero_(), list(stacked))
check(tensor, of(rank) * ranks)
gathered.zero_()
dist.gather(of(rank), list(gathered) if rank == 1 else None, 1)
check(gathered, stacked * (rank == 1))
dist.scatter(tensor, list(stacked) if rank == 1 else None, 1)
check(tensor, of(rank))
dist.all_to_all_single(gathered, stacked + 100 * rank)
check(gathered, torch.stack([of(rank) + 100 * other for other in everyone]))
# Each rank sends as many elements as the receiver's number, so rank 0 gets none.
received = [torch.empty(rank) for _ in everyone]
dist.all_to_all(received, [of(rank, other) for other in everyone])
check(torch.cat(received), torch.cat([of(other, rank) for other in everyone]))

objects = [None] * ranks
dist.all_gather_object(objects, {"rank": "x" * rank})
assert objects == [{"rank": "x" * other} for other in everyone]

first, second = of(rank), of(rank, 10)
handles = [dist.all_reduce(own, async_op=True) for own in (first, second)]
while not handles[1].is_completed():
    pass
doubled = handles[0].get_future().then(lambda future: 2 * future.value()[0])
check(doubled.wait(), 2 * stacked.sum(0))
check(second, stacked.sum(0)[:10])
with dist._coalescing_manager(device=torch.device("cpu")):
    dist.all_reduce(first)
    dist.all_reduce(second)
check(first, ranks * stacked.sum(0))
check(functional.all_gather_single(of(rank), 0, dist.group.WORLD) + 0, stacked.flatten())

after, before = (rank + 1) % ranks, (rank - 1) % ranks
pair = [dist.P2POp(dist.irecv, tensor, before), dist.P2POp(dist.isend, of(rank), after)]
for handle in dist.batch_isend_irecv(pair):
    handle.wait()
check(tensor, of(before))
if rank:
    dist.send(of(rank), 0, tag=2)
    dist.send(of(-rank), 0, tag=1)
else:
    for tag, sign in ((1, -1), (2, 1)):
        for _ in everyone[1:]:
            source = dist.recv(tensor, tag=tag)
            check(tensor, of(sign * source))
dist.monitored_barrier()
dist.barrier()
print(f"rank {rank} is right")
dist.destroy_process_group()
