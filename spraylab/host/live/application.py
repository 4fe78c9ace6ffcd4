"""The base class of a user's own traffic."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spraylab.host.live.rank_api import LiveRank


class Application:
    """A program that runs on every rank of a job, and decides as it goes what to send.

    Each rank has an instance of its own. The arguments of its `__init__` become scenario keys:

        class Ping(Application):
            def __init__(self, size: Bytes = 4096):
                self.size = size

            async def run(self, rank):
                if rank.number == 0:
                    await rank.send(1, size=self.size)
                elif rank.number == 1:
                    await rank.receive(0)
                    rank.log("arrival_us", rank.now)
    """

    async def run(self, rank: "LiveRank") -> None:
        """The rank has finished once this has returned and all that it sent has arrived."""
        raise NotImplementedError
