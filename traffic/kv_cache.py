"""Serves a language model whose two stages run on different ranks.

A prefill rank reads a request's prompt, which makes its KV cache. It sends that to a decode rank,
which then generates the answer. Rank 0 takes the requests, and routes each to the ranks that have
the least work outstanding. So a slow transfer changes where later requests go.
"""

import asyncio
from dataclasses import dataclass

from spraylab.plugin import Application, Bytes, LiveRank, Microseconds

# Tags. A request is answered with ANSWER plus its number.
REQUEST, CACHE, STOP, ANSWER = range(4)


@dataclass
class KvCache(Application):
    """Requests arrive at random, `interval` apart on average, with prompts of random length."""

    requests: int = 200
    interval: Microseconds = 25.0
    prefill_ranks: int = 4
    mean_tokens: int = 250
    bytes_a_token: Bytes = 2000
    prefill_a_token: Microseconds = 0.1

    async def run(self, rank: LiveRank) -> None:
        if not 1 <= self.prefill_ranks <= rank.ranks - 2:
            raise ValueError(
                f"{rank.ranks} ranks leave no room for {self.prefill_ranks} to prefill"
            )
        with rank.phase("serve"):
            await (self.route(rank) if rank.number == 0 else self.work(rank))

    async def route(self, rank: LiveRank) -> None:
        load = dict.fromkeys(range(1, rank.ranks), 0)
        workers = list(load)
        stages = workers[: self.prefill_ranks], workers[self.prefill_ranks :]

        async def serve(number: int, tokens: int) -> None:
            began = rank.now
            prefill, decode = (min(stage, key=load.__getitem__) for stage in stages)
            load[prefill] += tokens
            load[decode] += tokens
            rank.send(prefill, (number, tokens, decode), tag=REQUEST)
            await rank.receive(decode, tag=ANSWER + number)
            load[prefill] -= tokens
            load[decode] -= tokens
            rank.log("first_token_us", rank.now - began)

        served = []
        for number in range(self.requests):
            await rank.sleep(rank.rng.expovariate(1 / self.interval))
            tokens = 1 + int(rank.rng.expovariate(1 / self.mean_tokens))
            served.append(rank.start(serve(number, tokens)))
        await asyncio.gather(*served)
        for worker in workers:
            rank.send(worker, tag=STOP)

    async def work(self, rank: LiveRank) -> None:
        async def transfer(number: int, size: int, decode: int) -> None:
            began = rank.now
            await rank.send(decode, number, size=size, tag=CACHE)
            rank.log("transfer_us", rank.now - began)

        transfers = []
        while (message := await rank.receive()).tag != STOP:
            if message.tag == CACHE:
                rank.send(0, tag=ANSWER + message.value)
                continue
            number, tokens, decode = message.value
            await rank.compute(tokens * self.prefill_a_token)
            # The next prompt is read while this cache travels.
            transfers.append(rank.start(transfer(number, tokens * self.bytes_a_token, decode)))
        await asyncio.gather(*transfers)
