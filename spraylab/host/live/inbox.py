"""Matches the sends that reach a rank with its receives, as MPI does."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

from spraylab.host.live.calls import Contents
from spraylab.host.live.labels import TURNS


class Received(NamedTuple):
    """A send that has arrived. `turn` counts the earlier ones with its source and tag."""

    source: int
    tag: int
    turn: int
    contents: Contents


class Receive(asyncio.Future[Any]):
    """Its result is what `convert` makes of a message, or None if its time ran out.

    If it is cancelled before anyone has taken its message, that goes back to the inbox.
    """

    def __init__(
        self,
        source: int | None,
        tag: int | None,
        convert: Callable[[Received], Any],
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        super().__init__(loop=loop)
        self._source, self._tag, self._convert = source, tag, convert
        self._give_back: Callable[[], None] | None = None
        self._was_given_back = False

    def takes(self, sent: Received) -> bool:
        """Whether it is still open, and the message fits it."""
        return (
            self._source in (None, sent.source)
            and self._tag in (None, sent.tag)
            and not self.done()
        )

    def match(self, sent: Received, give_back: Callable[[], None]) -> None:
        """The message is this one's."""
        self._give_back = give_back
        self.set_result(sent)

    def cancel(self, msg: Any = None) -> bool:
        if give_back := self._give_back:
            self._give_back, self._was_given_back = None, True
            give_back()
        return self._was_given_back or super().cancel(msg)

    def cancelled(self) -> bool:
        return self._was_given_back or super().cancelled()

    def result(self) -> Any:
        if self._was_given_back:
            raise asyncio.CancelledError
        sent, self._give_back = super().result(), None
        return sent and self._convert(sent)

    def __await__(self) -> Generator[Any, None, Any]:
        if not self.done():
            self._asyncio_future_blocking = True
            yield self
        return self.result()


class Inbox:
    """The oldest receive takes the oldest message that fits it.

    Messages with one source and tag keep the order in which they were sent.
    """

    def __init__(self) -> None:
        self._turns: Counter[tuple[int, int]] = Counter()
        self._early: dict[tuple[int, int, int], Contents] = {}
        # Those that no receive has taken.
        self.messages: deque[Received] = deque()
        self._receives: deque[Receive] = deque()

    def add(self, source: int, tag: int, turn: int, contents: Contents) -> None:
        """A message is whole."""
        self._early[source, tag, turn % TURNS] = contents
        while (key := (source, tag, self._turns[source, tag] % TURNS)) in self._early:
            self._offer(Received(source, tag, self._turns[source, tag], self._early.pop(key)))
            self._turns[source, tag] += 1

    def _offer(self, sent: Received, is_oldest: bool = False) -> None:
        if receive := next((own for own in self._receives if own.takes(sent)), None):
            receive.match(sent, partial(self._offer, sent, True))
        else:
            self.messages.insert(0 if is_oldest else len(self.messages), sent)

    def receive(self, receive: Receive) -> None:
        """It lasts until it is done, whoever makes it so."""
        for place, sent in enumerate(self.messages):
            if receive.takes(sent):
                del self.messages[place]
                receive.match(sent, partial(self._offer, sent, True))
                return
        self._receives.append(receive)
        receive.add_done_callback(self._receives.remove)
