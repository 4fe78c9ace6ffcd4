"""Reads a JSON object of any size, holding one member or one item of its long list at a time.

Event-based parsers buffer a string of any length, and are slower than decoding whole items.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from spraylab.workload.captures.source import Source
from spraylab.workload.captures.traces.trace_fields import TraceError

MAX_VALUE = 2**23
_CHUNK = 2**20
# No cut-off number, literal or escape is longer than this.
_MARGIN = 16
_TOKEN = re.compile(r"[^ \t\n\r]")
# Profilers leave control characters in names unescaped.
_decode = json.JSONDecoder(strict=False).raw_decode


def members(source: Source, long_list: str) -> Iterator[tuple[str, Any]]:
    """Each top-level key and its value; `long_list` comes once for each of its items."""
    with source.open_text() as stream:
        window = _Window(stream)
        found = False
        for _ in window.items("{", "}"):
            key = window.value()
            if not isinstance(key, str):
                raise window.damaged("expected a key")
            window.take(":")
            if key != long_list:
                yield key, window.value()
                continue
            if found or window.peek() not in ("[", ""):
                raise TraceError(f"`{long_list}` must be one list")
            found = True
            for _ in window.items("[", "]"):
                yield key, window.value()
        if window.peek():
            raise window.damaged("more follows its end")
        if not found:
            raise TraceError(f"it has no `{long_list}`")


def leading_members(head: str, long_list: str) -> dict[str, Any]:
    """The top-level members at the start of a file; of `long_list`, at most the first item."""
    found: dict[str, Any] = {}
    window = _Window(None, head)
    try:
        for _ in window.items("{", "}"):
            key = str(window.value())
            window.take(":")
            if key == long_list:
                window.take("[")
                found[key] = []
                found[key].append(window.value())
                break
            found[key] = None
            found[key] = window.value()
    except TraceError:
        pass
    return found


class _Window:
    def __init__(self, stream: TextIO | None, text: str = "") -> None:
        self._stream = stream
        self._text = text
        self._at = 0
        self._lines_before = 0

    def _extend(self) -> bool:
        more = self._stream.read(_CHUNK) if self._stream else ""
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)

    def damaged(self, cause: str, at: int | None = None) -> TraceError:
        line = self._lines_before + self._text.count("\n", 0, at or self._at) + 1
        return TraceError(f"the JSON is damaged at line {line}: {cause}")

    def peek(self) -> str:
        while not (token := _TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._extend():
                return ""
        self._at = token.start()
        return token[0]

    def take(self, allowed: str) -> str:
        token = self.peek()
        if not token:
            raise _truncated()
        if token not in allowed:
            raise self.damaged(f"expected {' or '.join(map(repr, allowed))}")
        self._at += 1
        return token

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each item, for the caller to read it."""
        self.take(opening)
        if self.peek() == closing:
            self._at += 1
            return
        yield
        while self.take("," + closing) == ",":
            yield

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos + _MARGIN > len(self._text)
                if not (near_end or error.msg.startswith("Unterminated string")):
                    raise self.damaged(error.msg.lower(), error.pos) from None
                if not self._extend_value():
                    raise _truncated() from None
            except RecursionError:
                raise self.damaged("it is nested too deeply") from None
            except ValueError:
                raise self.damaged("a number has too many digits") from None
            else:
                if end + _MARGIN <= len(self._text) or not self._extend_value():
                    self._at = end
                    return value

    def _extend_value(self) -> bool:
        if len(self._text) - self._at > MAX_VALUE:
            raise self.damaged(f"one value is over {MAX_VALUE // 2**20} MiB long")
        return self._extend()


def _truncated() -> TraceError:
    return TraceError("the JSON is truncated; copy it again, or let the recording finish")
