"""Reads a JSON object of any size, holding one member or one item of its long list at a time.

Event-based parsers buffer a string of any length, and are slower than decoding whole items.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TextIO

from spraylab.formats.source import ContentError, Source

MAX_VALUE = 2**23
# Small, because each fault in the JSON costs a pass over the window.
_CHUNK = 2**16
# No cut-off number, literal or escape is longer than this.
_MARGIN = 16
_TOKEN = re.compile(r"[^ \t\n\r]")
# Profilers leave control characters in names unescaped.
_decode = json.JSONDecoder(strict=False).raw_decode
_MAX_REPAIRS = 100
# A value that is missing, or a number as C++ prints it.
_NO_VALUE = re.compile(r"(?=[,}])|-?(?:nan|inf)\b")
# A backslash that hides a closing quote, and the JSON that is then taken for more of the string.
_PATH_END = re.compile(r'(?<!\\)\\"\s*[,}\]][\s,{}\[\]]*(?:"\s*)?')
# The end of an event or node: another follows, or their list ends.
_ITEM_END = re.compile(r'\}(?=\s*,\s*\{\s*"(?:ph|name|id)"\s*:|\s*\]\s*(?:,\s*"|\}))')
_MAX_DAMAGED = 2**16
# The closing quote is optional so that a string cut off by the end is scanned only once.
_BRACE_OR_STRING = re.compile(r'[{}]|"([^"\\]*(?:\\.[^"\\]*)*)"?(\s*:\s*)?', re.DOTALL)


class RepeatedKeyError(Exception):
    """One object has a key twice. Its argument is the key."""


class Damaged(NamedTuple):
    """An item of the long list that is not JSON, as when a name has quotes in it."""

    text: str
    error: ContentError


def members(source: Source, long_list: str) -> Iterator[tuple[str, Any]]:
    """Each top-level key and its value; `long_list` comes once for each of its items.

    An item that cannot be decoded comes as `Damaged`, for the caller to skip or refuse.
    """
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
                raise ContentError(f"`{long_list}` must be one list")
            found = True
            for _ in window.items("[", "]"):
                yield key, window.item()
        if window.peek():
            raise window.damaged("more follows its end")
        if not found:
            raise ContentError(f"it has no `{long_list}`")


def values(source: Source) -> Iterator[Any]:
    """The items of a top-level list, or else values that follow each other, as JSON lines do."""
    with source.open_text() as stream:
        window = _Window(stream)
        if window.peek() == "[":
            for _ in window.items("[", "]"):
                yield window.value()
            if window.peek():
                raise window.damaged("more follows its end")
        while window.peek():
            yield window.value()


def leading_members(head: str, long_list: str) -> dict[str, Any]:
    """The top-level members at the start of a file; of `long_list`, at most the first item."""
    found: dict[str, Any] = {}
    window = _Window(None, head)
    with suppress(ContentError):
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
    return found


def top_level_keys(head: str) -> Iterator[tuple[str, int]]:
    """Each key of the object that `head` is the start of, and the position of its value.

    Nothing is decoded, so a damaged value does not hide the keys after it.
    """
    if not head.lstrip().startswith("{"):
        return
    depth = 0
    for match in _BRACE_OR_STRING.finditer(head):
        if match[1] is None:
            depth += 1 if match[0] == "{" else -1
        elif match[2] and depth == 1:
            yield match[1], match.end()


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. By default the last of a repeated key wins, and data goes unseen."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise RepeatedKeyError(key)
        found[key] = value
    return found


class _Window:
    def __init__(self, stream: TextIO | None, text: str = "") -> None:
        self._stream = stream
        self._text = text
        self._at = 0
        self._lines_before = 0

    def _extend(self) -> bool:
        more = self._stream.read(_CHUNK + (len(self._text) - self._at) // 8) if self._stream else ""
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)

    def damaged(self, cause: str, at: int | None = None) -> ContentError:
        line = self._lines_before + self._text.count("\n", 0, at or self._at) + 1
        return ContentError(f"the JSON is damaged at line {line}: {cause}")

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
            # A profiler that had nothing more to write leaves a comma after its last event.
            if closing == "]" == self.peek():
                self._at += 1
                return
            yield

    def item(self) -> Any:
        try:
            return self.value()
        except ContentError as error:
            while len(self._text) - self._at < _MAX_DAMAGED and self._extend():
                pass
            end = _ITEM_END.search(self._text, self._at, self._at + _MAX_DAMAGED)
            if not end:
                raise
            text, self._at = self._text[self._at : end.end()], end.end()
            return Damaged(text, error)

    def value(self) -> Any:
        self.peek()
        repairs = 0
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos + _MARGIN > len(self._text)
                may_be_cut = near_end or error.msg.startswith("Unterminated string")
                if may_be_cut and self._extend_value():
                    continue
                repairs += 1
                if repairs > _MAX_REPAIRS or not self._repair(error):
                    cause = error.msg.lower()
                    raise (_truncated() if may_be_cut else self.damaged(cause, error.pos)) from None
            except RecursionError:
                raise self.damaged("it is nested too deeply") from None
            except ValueError:
                raise self.damaged("a number has too many digits") from None
            else:
                if end + _MARGIN <= len(self._text) or not self._extend_value():
                    self._at = end
                    return value

    def _repair(self, error: json.JSONDecodeError) -> bool:
        """Mends the faults of profilers that leave no doubt about what was meant."""
        text, at = self._text, error.pos
        if error.msg.startswith("Invalid \\"):
            # A Windows path.
            at = text.rfind("\\", self._at, at + 1)
            self._text = f"{text[:at]}/{text[at + 1 :]}"
            return True
        if error.msg.startswith(("Unterminated string", "Expecting ','")):
            # A Windows path that ends in a backslash runs on to the next quote, if there is one.
            end = len(text) if error.msg.startswith("Unterminated") else at
            at = text.rfind('\\"', self._at, end)
            if at < 0 or not _PATH_END.fullmatch(text, at, end):
                return False
            self._text = f"{text[:at]}/{text[at + 1 :]}"
            return True
        gap = _NO_VALUE.match(text, at) if error.msg == "Expecting value" else None
        if not gap or not (gap[0] or text[max(0, at - _MARGIN) : at].rstrip().endswith(":")):
            return False
        self._text = f"{text[:at]}null{text[gap.end() :]}"
        return True

    def _extend_value(self) -> bool:
        if len(self._text) - self._at > MAX_VALUE:
            raise self.damaged(f"one value is over {MAX_VALUE // 2**20} MiB long")
        return self._extend()


def _truncated() -> ContentError:
    return ContentError("the JSON is truncated; copy it again, or let the recording finish")
