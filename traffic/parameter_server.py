"""Fits a linear model by gradient descent, with rank 0 as the parameter server.

In each step the server sends its weights to every worker, and their gradients come back as an
incast. It goes on without those that miss its deadline, so a fault changes what is learnt.
"""

from dataclasses import dataclass

import numpy as np

from spraylab.plugin import Application, LiveRank, Microseconds


@dataclass
class ParameterServer(Application):
    """Each message holds `weights` numbers of four bytes."""

    steps: int = 20
    weights: int = 50_000
    compute: Microseconds = 20.0
    deadline: Microseconds = 150.0
    rate: float = 0.2

    async def run(self, rank: LiveRank) -> None:
        await (self.serve(rank) if rank.number == 0 else self.work(rank))

    async def serve(self, rank: LiveRank) -> None:
        weights, workers = np.zeros(self.weights, np.float32), range(1, rank.ranks)
        for step in range(self.steps):
            with rank.phase("step"):
                for worker in workers:
                    rank.send(worker, weights, tag=step)
                # A gradient that is late for its step has an old tag, and is never received.
                asked = [rank.receive(tag=step, timeout=self.deadline) for _ in workers]
                answers = [message.value for own in asked if (message := await own)]
            rank.log("gradients_missed", len(workers) - len(answers))
            if answers:
                losses, gradients = zip(*answers, strict=True)
                weights = weights - self.rate * np.mean(gradients, axis=0)
                rank.log("loss", sum(losses) / len(losses))

    async def work(self, rank: LiveRank) -> None:
        draws = np.random.default_rng(rank.rng.getrandbits(64))
        for step in range(self.steps):
            weights = (await rank.receive(0, tag=step)).value
            with rank.phase("step"):
                await rank.compute(self.compute)
                # Every true weight is 1, and a worker sees it through noise.
                error = weights - draws.normal(1, 0.1, self.weights).astype(np.float32)
                rank.send(0, (float(np.mean(error**2)), 2 * error), tag=step)
