"""The condenser's totals over time of what each plane delivers."""

from typing import Final

from spraylab.base.primitives.native import set_word, word

_BINS: Final = 1024


class Timeline:
    """The rows of `timeline`: a fixed number of bins, which widen when a run outlasts them."""

    def __init__(self, planes: int, width: float) -> None:
        self._planes = planes
        self._width = width
        self._used = 0
        self._payloads = memoryview(bytearray(8 * planes * _BINS)).cast("q")

    def add(self, plane: int, time: float, payload: int) -> None:
        """Count payload that was placed then."""
        number: int = int(time / self._width)
        while number >= _BINS:
            self._widen()
            number >>= 1
        self._used = max(self._used, number + 1)
        index = number * self._planes + plane
        set_word(self._payloads, index, word(self._payloads, index) + payload)

    def _widen(self) -> None:
        payloads, planes = self._payloads, self._planes
        for index in range(planes, len(payloads)):
            payloads[index // planes // 2 * planes + index % planes] += payloads[index]
            payloads[index] = 0
        self._width *= 2
        self._used = (self._used + 1) // 2

    def tally(self) -> list[tuple[float, ...]]:
        """Its rows, in the order of `tallies.COLUMNS`."""
        rows: list[tuple[float, ...]] = []
        for index in range(self._used * self._planes):
            number, plane = divmod(index, self._planes)
            start, end = number * self._width, (number + 1) * self._width
            rows.append((plane, start, end, self._payloads[index]))
        return rows
