"""A priority queue of timers, held as plain numbers so that compiled code allocates nothing."""

from spraylab.values.native import set_word, word
from spraylab.values.time import NEVER


class TimerHeap:
    """Holds pairs of a time and a key. `time` and `key` are the least, or NEVER when empty."""

    def __init__(self) -> None:
        self.time = NEVER
        self.key = 0
        # A binary heap: the pair at word i has its children at 2i + 2 and 2i + 4.
        self._words = memoryview(bytearray(64)).cast("q")
        self._capacity = 8
        self._end = 0

    def push(self, time: int, key: int) -> None:
        if self._end == self._capacity:
            self._words = memoryview(bytearray(self._words) * 2).cast("q")
            self._capacity *= 2
        words = self._words
        at = self._end
        self._end += 2
        while at:
            parent = at - 2 >> 2 << 1
            parent_time, parent_key = word(words, parent), word(words, parent + 1)
            if parent_time < time or (parent_time == time and parent_key <= key):
                break
            set_word(words, at, parent_time)
            set_word(words, at + 1, parent_key)
            at = parent
        set_word(words, at, time)
        set_word(words, at + 1, key)
        if not at:
            self.time, self.key = time, key

    def pop(self) -> None:
        """Remove the least."""
        self._end -= 2
        if self._end:
            self.replace(word(self._words, self._end), word(self._words, self._end + 1))
        else:
            self.time = NEVER

    def replace(self, time: int, key: int) -> None:
        """Remove the least and add this pair, for the price of one step."""
        words, end = self._words, self._end
        at, child = 0, 2
        while child < end:
            if child + 2 < end:
                left, right = word(words, child), word(words, child + 2)
                # Added, not branched on: the processor cannot guess which child is less.
                if left != right:
                    child += 2 * (right < left)
                else:
                    child += 2 * (word(words, child + 3) < word(words, child + 1))
            child_time, child_key = word(words, child), word(words, child + 1)
            if time < child_time or (time == child_time and key <= child_key):
                break
            set_word(words, at, child_time)
            set_word(words, at + 1, child_key)
            at, child = child, 2 * child + 2
        set_word(words, at, time)
        set_word(words, at + 1, key)
        self.time, self.key = word(words, 0), word(words, 1)
