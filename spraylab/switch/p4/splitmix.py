"""P4's `random`: SplitMix64, which is short enough for both back ends to give one stream."""

_WORD = (1 << 64) - 1


class SplitMix64:
    """One switch's stream of random numbers."""

    __slots__ = ("_state",)

    def __init__(self, seed: int) -> None:
        self._state = seed

    def word(self) -> int:
        """The next 64 bits."""
        self._state = z = self._state + 0x9E3779B97F4A7C15 & _WORD
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _WORD
        z = (z ^ z >> 27) * 0x94D049BB133111EB & _WORD
        return z ^ z >> 31

    def draw(self, low: int, high: int) -> int:
        """A number from `low` to `high`, from the fewest words that span them, and at least one."""
        fraction, bits = self.word(), 64
        while high - low >> bits:
            fraction, bits = fraction << 64 | self.word(), bits + 64
        return low + (fraction * (high - low + 1) >> bits)
