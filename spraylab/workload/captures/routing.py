"""MoE routing captures: the experts that each token went to, and the file that holds them."""

import gzip
import io
import json
import os
import secrets
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spraylab.values.errors import SpraylabError

FORMAT = "spraylab-moe-routing"
VERSION = 1

# Parsed JSON takes some twenty times its size in memory, and gzip can hide a thousandfold.
MAX_JSON_BYTES = 256 * 2**20

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_LAYER_DIGITS = 9


@dataclass(frozen=True)
class Routing:
    """A model's routing of one text.

    `layers` maps the model's layer number to one tuple of `top_k` expert ids per token; dense
    layers are absent. `hidden_size` is the length of the vector that a token sends to an expert.
    `source` says how the capture was made, in JSON values.
    """

    experts: int
    top_k: int
    hidden_size: int
    layers: dict[int, list[tuple[int, ...]]] = field(repr=False)
    source: dict[str, Any] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return len(next(iter(self.layers.values()), ()))


class _InvalidError(Exception):
    """What is wrong with a capture. The caller adds the file's name."""


def read_routing(path: Path) -> Routing:
    """Read and validate a capture, gzipped or not whatever its name."""
    try:
        return _from_document(_parse_json(_read_json_bytes(path)))
    except FileNotFoundError:
        raise SpraylabError(f"{path}: no such file") from None
    except OSError as error:
        raise SpraylabError(f"{path}: cannot read it: {error.strerror or error}") from None
    except _InvalidError as error:
        raise SpraylabError(f"{path}: {error}") from None


def write_routing(routing: Routing, path: Path) -> None:
    """Write a new file, whole or not at all; gzipped when its name ends in `.gz`."""
    try:
        content = _to_json_bytes(routing)
        _create_atomically(path, _compress(content) if path.suffix.lower() == ".gz" else content)
    except FileExistsError:
        raise _already_exists(path) from None
    except OSError as error:
        raise SpraylabError(f"{path}: cannot write it: {error.strerror or error}") from None
    except _InvalidError as error:
        raise SpraylabError(f"{path}: not written: {error}") from None


def check_writable(path: Path) -> None:
    """Refuse now what `write_routing` would refuse after a long recording."""
    if os.path.lexists(path):
        raise _already_exists(path)
    if not os.access(path.parent, os.W_OK | os.X_OK) or not path.parent.is_dir():
        raise SpraylabError(f"{path}: cannot write it: {path.parent} is not a writable folder")


def _already_exists(path: Path) -> SpraylabError:
    return SpraylabError(f"{path}: already exists; remove it or choose another name")


def _read_json_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_JSON_BYTES + 1)
    if content.startswith(_GZIP_MAGIC) and len(content) <= MAX_JSON_BYTES:
        try:
            with gzip.open(io.BytesIO(content)) as unpacked:
                content = unpacked.read(MAX_JSON_BYTES + 1)
        except EOFError:
            raise _InvalidError("the gzip data is truncated; copy or record it again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise _InvalidError(f"the gzip data is damaged ({error})") from None
    _check_size(content)
    return content


def _check_size(content: bytes) -> None:
    if len(content) > MAX_JSON_BYTES:
        raise _InvalidError(
            f"larger than the limit of {MAX_JSON_BYTES // 2**20} MiB uncompressed; "
            "record fewer tokens"
        )


def _parse_json(content: bytes) -> object:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise _InvalidError("not a routing capture: it is not UTF-8 or UTF-16 text") from None
    if not text.strip():
        raise _InvalidError("the file is empty")
    if not text.lstrip().startswith("{"):
        raise _InvalidError("not a routing capture: it is not a JSON object")
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except json.JSONDecodeError as error:
        raise _InvalidError(
            f"the JSON is truncated or damaged at line {error.lineno}, column {error.colno} "
            f"({error.msg})"
        ) from None
    except (RecursionError, ValueError):
        raise _InvalidError("the JSON is nested too deeply or has an overlong number") from None


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    # By default the last one wins, which would drop a layer unseen.
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise _InvalidError(f"the key {_show(key)} appears twice")
        members[key] = value
    return members


def _from_document(document: object) -> Routing:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _InvalidError(f'not a routing capture: it lacks "format": "{FORMAT}"')
    version = _positive_integer(document, "version")
    if version > VERSION:
        raise _InvalidError(
            f"format version {version} is newer than this spraylab reads ({VERSION}); "
            "upgrade spraylab"
        )
    experts = _positive_integer(document, "experts")
    top_k = _positive_integer(document, "top_k")
    hidden_size = _positive_integer(document, "hidden_size")
    if top_k > experts:
        raise _InvalidError(f'"top_k" is {top_k}, more than the {experts} experts')
    source = document.get("source", {})
    if not isinstance(source, dict):
        raise _InvalidError(f'"source" must be an object, not {_show(source)}')
    layers = _layers(document.get("layers"), experts, top_k)
    return Routing(experts, top_k, hidden_size, layers, source)


def _positive_integer(document: dict[str, object], key: str) -> int:
    if key not in document:
        raise _InvalidError(f'"{key}" is missing')
    value = document[key]
    if type(value) is not int or value < 1:
        raise _InvalidError(f'"{key}" must be a positive integer, not {_show(value)}')
    return value


def _layers(listed: object, experts: int, top_k: int) -> dict[int, list[tuple[int, ...]]]:
    if not isinstance(listed, dict) or not listed:
        raise _InvalidError('"layers" must map one or more layer numbers to their tokens')
    layers: dict[int, list[tuple[int, ...]]] = {}
    for key, tokens in listed.items():
        if not (key.isascii() and key.isdigit() and len(key) <= _MAX_LAYER_DIGITS):
            raise _InvalidError(f'{_show(key)} in "layers" is not a layer number')
        number = int(key)
        if number in layers:
            raise _InvalidError(f"layer {number} appears twice")
        layers[number] = _tokens(number, tokens, experts, top_k)
    first = min(layers)
    for number, tokens in layers.items():
        if len(tokens) != len(layers[first]):
            raise _InvalidError(
                f"layer {number} has {len(tokens)} tokens but layer {first} has "
                f"{len(layers[first])}"
            )
    return dict(sorted(layers.items()))


def _tokens(layer: int, tokens: object, experts: int, top_k: int) -> list[tuple[int, ...]]:
    if not isinstance(tokens, list) or not tokens:
        raise _InvalidError(f"layer {layer} must be a list of one or more tokens")
    for index, chosen in enumerate(tokens):
        if not (
            isinstance(chosen, list)
            and all(type(expert) is int and 0 <= expert < experts for expert in chosen)
            and len(chosen) == len(set(chosen)) == top_k
        ):
            raise _InvalidError(
                f"layer {layer}, token {index}: expected {top_k} distinct expert ids from 0 to "
                f"{experts - 1}, not {_show(chosen)}"
            )
    return [tuple(chosen) for chosen in tokens]


def _show(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _to_json_bytes(routing: Routing) -> bytes:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "experts": routing.experts,
        "top_k": routing.top_k,
        "hidden_size": routing.hidden_size,
        "source": routing.source,
        "layers": dict(sorted(routing.layers.items())),
    }
    try:
        content = (json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n").encode()
    except (TypeError, ValueError) as error:
        raise _InvalidError(str(error)) from None
    # Never leave a file that the reader would refuse.
    _check_size(content)
    _from_document(_parse_json(content))
    return content


def _compress(content: bytes) -> bytes:
    # Unlike gzip.compress, GzipFile writes the same header on every Python and system.
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as file:
        file.write(content)
    return packed.getvalue()


def _create_atomically(path: Path, content: bytes) -> None:
    draft = path.parent / f".spraylab-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            # A link, unlike a rename, fails when the name is taken.
            os.link(draft, path)
        except FileExistsError:
            raise
        except OSError:
            # FAT and VM shared folders have no links: claim the name, then move onto it.
            path.touch(exist_ok=False)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
