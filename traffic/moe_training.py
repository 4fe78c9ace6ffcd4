"""Trains a small mixture-of-experts model, with one expert on each rank.

It is plain PyTorch, and runs under torchrun too. A router picks an expert for each token, and an
uneven AllToAll takes the tokens there. Most of a step's tokens share a topic, which changes from
step to step, so the busiest expert changes too.
"""

import argparse
from typing import Any

import torch
from torch import distributed, nn
from torch.distributed._functional_collectives import all_to_all_single


def through_experts(tokens: Any, router: Any, expert: Any) -> tuple[Any, Any]:
    """The layer's output, and how many of this rank's tokens went to each expert."""
    weights, choices = router(tokens).softmax(dim=1).max(dim=1)
    order = choices.argsort(stable=True)
    sending = choices.bincount(minlength=distributed.get_world_size())
    receiving = torch.empty_like(sending)
    distributed.all_to_all_single(receiving, sending)
    # Gradients flow back through this form of the call.
    inward, outward, everyone = receiving.tolist(), sending.tolist(), distributed.group.WORLD
    arrived = all_to_all_single(tokens[order], inward, outward, everyone)
    returned = all_to_all_single(expert(arrived), outward, inward, everyone)
    return returned[order.argsort()] * weights[:, None], sending


def main() -> None:
    """Rank 0 prints each step's loss, with every digit, and its busiest expert."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=1024, help="on each rank, in each step")
    parser.add_argument("--width", type=int, default=128)
    options = parser.parse_args()
    distributed.init_process_group("gloo")
    rank, ranks, width = distributed.get_rank(), distributed.get_world_size(), options.width

    torch.manual_seed(0)
    topics, truth = torch.randn(4, width), torch.randn(width, width) / width**0.5
    router = nn.parallel.DistributedDataParallel(nn.Linear(width, ranks))
    torch.manual_seed(1 + rank)
    expert = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
    rates = [{"params": router.parameters(), "lr": 0.001}, {"params": expert.parameters()}]
    optimiser = torch.optim.Adam(rates, lr=0.01)

    for step in range(options.steps):
        tokens = torch.randn(options.tokens, width) + 1.5 * topics[step % len(topics)]
        output, counts = through_experts(tokens, router, expert)
        loss = nn.functional.mse_loss(output, tokens @ truth)
        optimiser.zero_grad()
        (loss / ranks).backward()
        optimiser.step()
        totals = torch.cat([loss.detach()[None] / ranks, counts / options.tokens / ranks])
        distributed.all_reduce(totals)
        if rank == 0:
            share, busiest = totals[1:].max(dim=0)
            print(f"step {step + 1}: loss {totals[0].item()!r}, {share:.0%} to expert {busiest}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
