"""A P4Runtime client for one switch, BMv2 or embedded.

It uses finsy's schema and stubs on a channel of its own: finsy's `Switch` reconnects for ever and
backs off for seconds, whereas an experiment must hear at once that a switch has died.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

import finsy
import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_code
from google.protobuf import text_format

from spraylab.base.entries import Count, Digest, TableEntry, Update, describe_entry
from spraylab.base.errors import SpraylabError, reported_as
from spraylab.switch.build import BUNDLED, Build
from spraylab.switch.errors import RequestError
from spraylab.switch.p4runtime import externs
from spraylab.switch.p4runtime.codec import Codec
from spraylab.switch.patterns import pattern_of
from spraylab.switch.schema import Schema, find

CONNECT_DEADLINE_S = 20.0
CALL_DEADLINE_S = 5.0

# gRPC limits the size of an error, which holds one outcome for each update of the request.
_BATCH = 200

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 50),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.max_metadata_size", 1 << 20),
    # A rebooted switch must not inherit the failed connection of the one before it.
    ("grpc.use_local_subchannel_pool", 1),
]
_VERBS = {"insert": p4r.Update.INSERT, "modify": p4r.Update.MODIFY, "delete": p4r.Update.DELETE}

Cell = tuple[str, int]


class SwitchError(SpraylabError):
    """A switch refused a request, or did not answer."""


class SwitchClient:
    """Entering connects, becomes primary and loads the program, with empty tables."""

    def __init__(self, name: str, address: str, device_id: int, build: Build = BUNDLED) -> None:
        self._build = build
        self.name = name
        self._address = address
        self._device_id = device_id
        self._election_id = 1
        self._writing = asyncio.Lock()  # so that two writes never bid against each other

    async def __aenter__(self) -> "SwitchClient":
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or gRPC logs each switch that stops
        config, self._codec = _load(self._build)
        self._channel = grpc.aio.insecure_channel(self._address, _CHANNEL_OPTIONS)
        self._stub: Any = p4r_grpc.P4RuntimeStub(self._channel)
        # Both kinds of switch answer a read with one response, and a stream costs more to receive.
        self._read = self._channel.unary_unary(
            "/p4.v1.P4Runtime/Read", p4r.ReadRequest.SerializeToString, p4r.ReadResponse.FromString
        )
        try:
            with self._explaining("connecting"):
                await asyncio.wait_for(self._become_primary(), CONNECT_DEADLINE_S)
            request = p4r.SetForwardingPipelineConfigRequest(
                device_id=self._device_id,
                election_id=U128.encode(self._election_id),
                action=p4r.SetForwardingPipelineConfigRequest.VERIFY_AND_COMMIT,
                config=config,
            )
            with self._explaining("loading the P4 program"):
                await self._stub.SetForwardingPipelineConfig(request, timeout=CONNECT_DEADLINE_S)
        except BaseException:
            await self._channel.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close()  # cancels the stream, without waiting for the switch

    async def write(self, updates: Sequence[Update]) -> None:
        """Apply updates in order. If another client has become primary, outbid it first."""
        with self._explaining("writing"):
            messages = [self._encode(update) for update in updates]
        async with self._writing:
            for start in range(0, len(updates), _BATCH):
                with self._explaining("writing", updates[start : start + _BATCH]):
                    await self._write_as_primary(messages[start : start + _BATCH])

    async def ask_for_digests(self) -> None:
        """Have the switch send all of its program's."""
        with self._explaining("asking for digests"):
            await self._write_as_primary(externs.digest_subscriptions(self._codec))

    async def digests(self) -> AsyncIterator[Digest]:
        """Each as it comes, until the switch stops or another client becomes primary."""
        stream = self._stream
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            while isinstance(message := await stream.read(), p4r.StreamMessageResponse):
                if message.HasField("digest"):
                    own = message.digest
                    ack = p4r.DigestListAck(digest_id=own.digest_id, list_id=own.list_id)
                    await stream.write(p4r.StreamMessageRequest(digest_ack=ack))
                    for digest in externs.decode_digests(self._codec, own):
                        yield digest

    async def read_counters(self, cells: Sequence[Cell]) -> list[Count]:
        """Each cell's count, in order. A cell is a counter's name and an index."""
        with self._explaining("reading counters"):
            request, keys = _counter_query(self._codec, self._device_id, tuple(cells))
            response = await self._read(request, timeout=CALL_DEADLINE_S)
        entries = [entity.counter_entry for entity in response.entities]
        data = {(entry.counter_id, entry.index.index): entry.data for entry in entries}
        return [Count(data[key].packet_count, data[key].byte_count) for key in keys]

    async def _become_primary(self) -> None:
        """Bid on a new stream, which must stay open for as long as this client is to write."""
        while True:
            self._election_id += 1
            self._stream = self._stub.StreamChannel(wait_for_ready=True)
            bid = p4r.MasterArbitrationUpdate(
                device_id=self._device_id, election_id=U128.encode(self._election_id)
            )
            try:
                await self._stream.write(p4r.StreamMessageRequest(arbitration=bid))
                answer = await self._stream.read()
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.INVALID_ARGUMENT:  # which says the id is taken
                    raise
                continue
            if not isinstance(answer, p4r.StreamMessageResponse):
                raise RequestError("it closed the stream")
            if answer.arbitration.status.code == rpc_code.OK:
                return
            self._election_id = U128.decode(answer.arbitration.election_id)
            self._stream.cancel()

    async def _write_as_primary(self, messages: Sequence[p4r.Update]) -> None:
        try:
            await self._write(messages)
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.PERMISSION_DENIED:
                raise
            await asyncio.wait_for(self._become_primary(), CALL_DEADLINE_S)
            await self._write(messages)

    async def _write(self, messages: Sequence[p4r.Update]) -> None:
        request = p4r.WriteRequest(
            device_id=self._device_id, election_id=U128.encode(self._election_id), updates=messages
        )
        await self._stub.Write(request, timeout=CALL_DEADLINE_S)

    def _encode(self, update: Update) -> p4r.Update:
        """Checked here by name, since a switch can complain only of ids."""
        verb, entry = update
        if not isinstance(entry, TableEntry):
            return externs.encode_update(self._codec, find(_VERBS, verb, "a verb"), entry)
        table = find(self._codec.schema.tables, entry.table, "a table")
        pattern_of(table, entry.match, entry.priority)
        message = self._codec.encode_key(table, entry.match, entry.priority)
        if verb != "delete":
            call = table.call(entry.action, entry.params)
            message.action.CopyFrom(self._codec.encode_target(table, call))
            if config := externs.meter_config(entry.meter):
                message.meter_config.CopyFrom(config)
        return p4r.Update(type=find(_VERBS, verb, "a verb"), entity=p4r.Entity(table_entry=message))

    @contextmanager
    def _explaining(self, doing: str, updates: Sequence[Update] = ()) -> Iterator[None]:
        where = f"switch {self.name} at {self._address}, {doing}"
        try:
            yield
        except RequestError as error:
            raise SwitchError(f"{where}: {error}") from None
        except asyncio.TimeoutError:
            raise SwitchError(f"{where}: no answer") from None
        except asyncio.InvalidStateError:  # gRPC's word for writing to a stream that has ended
            raise SwitchError(f"{where}: it closed the stream") from None
        except grpc.RpcError as error:
            raise SwitchError(f"{where}: {_describe(error, updates)}") from None


def _describe(failure: grpc.RpcError, updates: Sequence[Update]) -> str:
    error = finsy.P4ClientError(failure, "P4Runtime")
    if error.code == finsy.GRPCStatusCode.DEADLINE_EXCEEDED:
        return "no answer"
    if not (error.details and updates):
        return f"{error.code.name}: {error.message}"
    position, first = min(error.details.items())
    verb, entry = updates[position]
    others = f" (and {len(error.details) - 1} more)" if len(error.details) > 1 else ""
    return (
        f"cannot {verb} {describe_entry(entry)}: "
        f"{first.canonical_code.name}: {first.message}{others}"
    )


@cache
def _load(build: Build) -> tuple[p4r.ForwardingPipelineConfig, Codec]:
    config = p4r.ForwardingPipelineConfig(p4_device_config=build.json.read_bytes())
    problem = f"{build.p4info}: not a P4Info in text form: "
    with reported_as(problem, text_format.ParseError, UnicodeDecodeError):
        text_format.Parse(build.p4info.read_bytes(), config.p4info, allow_unknown_field=True)
    return config, Codec(config.p4info, Schema(json.loads(config.p4_device_config)))


@lru_cache(maxsize=1024)
def _counter_query(
    codec: Codec, device_id: int, cells: tuple[Cell, ...]
) -> tuple[p4r.ReadRequest, list[tuple[int, int]]]:
    keys = [(find(codec.counters.of, name, "a counter"), index) for name, index in cells]
    request = p4r.ReadRequest(device_id=device_id)
    for id_, index in keys:
        cell = request.entities.add().counter_entry
        cell.counter_id, cell.index.index = id_, index
    return request, keys
