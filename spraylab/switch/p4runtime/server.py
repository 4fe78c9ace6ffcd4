"""P4Runtime for an embedded switch, so that a controller cannot tell it from BMv2."""

import asyncio
import itertools
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_code, rpc_status

from spraylab.base.entries import Digest
from spraylab.base.errors import reported_as
from spraylab.switch.device import Switch
from spraylab.switch.errors import ProgramError, RequestError
from spraylab.switch.p4runtime.arbitration import Arbiter, Notify
from spraylab.switch.p4runtime.codec import Codec
from spraylab.switch.p4runtime.externs import encode_digest
from spraylab.switch.p4runtime.reads import Reader
from spraylab.switch.p4runtime.writes import Writer
from spraylab.switch.program import Program, load_program

_API_VERSION = "1.3.0"

_SetConfig = p4r.SetForwardingPipelineConfigRequest
_GetConfig = p4r.GetForwardingPipelineConfigRequest
_Outbox = asyncio.Queue[p4r.StreamMessageResponse | RequestError | None]
_Context = grpc.aio.ServicerContext[Any, Any]
_Result = TypeVar("_Result")

# Switches that are given one program at the same moment wait for a single translation.
_translating = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all servers. gRPC's threaded servers each wake five times a second when idle."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="p4runtime", daemon=True).start()
    return loop


def _on_loop(work: Coroutine[Any, Any, _Result]) -> _Result:
    return asyncio.run_coroutine_threadsafe(work, _loop()).result()


class Server(NamedTuple):
    """It serves for as long as it is kept."""

    grpc_server: grpc.aio.Server

    def stop(self) -> None:
        """Cancel every call, and return when the port is free."""
        _on_loop(self.grpc_server.stop(None))


def serve(switch: Switch, address: str, device_id: int, lock: threading.Lock) -> Server:
    """Start a server on another thread. Whoever else uses `switch` must hold `lock`."""

    async def start() -> Server:
        # gRPC would otherwise share a port that is already in use, and get half of its clients.
        # p4c's indented JSON can be far over gRPC's usual limit of 4 MB.
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 256 << 20)]
        server = grpc.aio.server(options=options)
        p4r_grpc.add_P4RuntimeServicer_to_server(_Service(switch, device_id, lock), server)
        problem = f"cannot serve P4Runtime on {address}; is the port in use?"
        with reported_as(problem, RuntimeError):
            server.add_insecure_port(address)
        await server.start()
        return Server(server)

    return _on_loop(start())


def _translate(device_config: bytes) -> Program:
    with _translating:
        return load_program(device_config)


class _Config(NamedTuple):
    message: p4r.ForwardingPipelineConfig
    program: Program
    codec: Codec


@asynccontextmanager
async def _refusals_as_status(context: _Context) -> AsyncIterator[None]:
    try:
        yield
    except RequestError as error:
        await context.abort(grpc.StatusCode[error.status], str(error))
    except ProgramError as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


class _Service(p4r_grpc.P4RuntimeServicer):
    def __init__(self, switch: Switch, device_id: int, lock: threading.Lock) -> None:
        self._switch = switch
        self._device_id = device_id
        self._forwarding = lock
        self._one_request = asyncio.Lock()  # forwarding changes no entry, so reads need only this
        self._arbiter = Arbiter()
        self._config: _Config | None = None
        # The digests that are asked for, and the stream of the client that gets them.
        self._digests: set[str] = set()
        self._primary: _Outbox | None = None
        self._list_ids = itertools.count(1)
        switch.on_digest = self._on_digest

    def _on_digest(self, digest: Digest, now: int) -> None:
        """On the forwarding thread."""
        if self._primary and digest.name in self._digests:
            message = encode_digest(self._configured().codec, digest, next(self._list_ids))
            _loop().call_soon_threadsafe(
                self._primary.put_nowait, p4r.StreamMessageResponse(digest=message)
            )

    async def Capabilities(  # noqa: N802
        self, request: p4r.CapabilitiesRequest, context: _Context
    ) -> p4r.CapabilitiesResponse:
        return p4r.CapabilitiesResponse(p4runtime_api_version=_API_VERSION)

    async def SetForwardingPipelineConfig(  # noqa: N802
        self, request: _SetConfig, context: _Context
    ) -> p4r.SetForwardingPipelineConfigResponse:
        async with _refusals_as_status(context), self._one_request:
            self._check_writer(request)
            if request.action == _SetConfig.UNSPECIFIED:
                raise RequestError("the request has no action")
            if request.action not in (_SetConfig.VERIFY, _SetConfig.VERIFY_AND_COMMIT):
                raise RequestError("use VERIFY or VERIFY_AND_COMMIT", "UNIMPLEMENTED")
            program = await asyncio.to_thread(_translate, request.config.p4_device_config)
            config = _Config(request.config, program, Codec(request.config.p4info, program.schema))
            if request.action == _SetConfig.VERIFY_AND_COMMIT:
                with self._forwarding:
                    self._switch.set_program(program)
                    self._digests.clear()
                self._config = config
        return p4r.SetForwardingPipelineConfigResponse()

    async def GetForwardingPipelineConfig(  # noqa: N802
        self, request: _GetConfig, context: _Context
    ) -> p4r.GetForwardingPipelineConfigResponse:
        async with _refusals_as_status(context):
            self._check_device(request.device_id)
            response = p4r.GetForwardingPipelineConfigResponse(config=self._configured().message)
        if request.response_type not in (_GetConfig.ALL, _GetConfig.P4INFO_AND_COOKIE):
            response.config.ClearField("p4info")
        if request.response_type not in (_GetConfig.ALL, _GetConfig.DEVICE_CONFIG_AND_COOKIE):
            response.config.ClearField("p4_device_config")
        return response

    async def Write(  # noqa: N802
        self, request: p4r.WriteRequest, context: _Context
    ) -> p4r.WriteResponse:
        async with _refusals_as_status(context), self._one_request:
            self._check_writer(request)
            writer = Writer(self._configured().codec, self._switch.pipeline, self._digests)
            if request.atomicity != p4r.WriteRequest.CONTINUE_ON_ERROR:
                raise RequestError("a write can only be CONTINUE_ON_ERROR", "UNIMPLEMENTED")
            outcomes = [self._attempt(writer, update) for update in request.updates]
        if any(outcome.canonical_code for outcome in outcomes):
            status = rpc_status.Status(code=rpc_code.UNKNOWN, message="an update was refused")
            for outcome in outcomes:
                status.details.add().Pack(outcome)
            context.set_trailing_metadata(
                (("grpc-status-details-bin", status.SerializeToString()),)
            )
            await context.abort(grpc.StatusCode.UNKNOWN, status.message)
        return p4r.WriteResponse()

    async def Read(  # noqa: N802
        self, request: p4r.ReadRequest, context: _Context
    ) -> AsyncIterator[p4r.ReadResponse]:
        async with _refusals_as_status(context), self._one_request:
            self._check_device(request.device_id)
            codec, pipeline = self._configured().codec, self._switch.pipeline
            with self._forwarding:
                counts = pipeline.copy_counters()
            reader = Reader(codec, pipeline, counts)
            for entity in request.entities:
                reader.read(entity)
        yield reader.response

    async def StreamChannel(  # noqa: N802
        self, request_iterator: AsyncIterator[p4r.StreamMessageRequest], context: _Context
    ) -> AsyncIterator[p4r.StreamMessageResponse]:
        # A client also hears of other clients' bids, so its own are read by a second task.
        outbox: _Outbox = asyncio.Queue()
        listener = asyncio.create_task(self._listen(request_iterator, outbox))
        try:
            async with _refusals_as_status(context):
                while (message := await outbox.get()) is not None:
                    if isinstance(message, RequestError):
                        raise message
                    yield message
        finally:
            listener.cancel()

    async def _listen(
        self, requests: AsyncIterator[p4r.StreamMessageRequest], outbox: _Outbox
    ) -> None:
        client, refusal = self._notifier(outbox), None
        try:
            async for request in requests:
                if request.HasField("arbitration"):
                    self._check_device(request.arbitration.device_id)
                    self._arbiter.bid(client, U128.decode(request.arbitration.election_id))
        except RequestError as error:
            refusal = error
        finally:
            self._primary = None if self._primary is outbox else self._primary
            self._arbiter.leave(client)
            outbox.put_nowait(refusal)

    def _notifier(self, outbox: _Outbox) -> Notify:
        def notify(primary_id: int, is_primary: bool) -> None:
            if is_primary:
                self._primary = outbox
            update = p4r.MasterArbitrationUpdate(
                device_id=self._device_id,
                election_id=U128.encode(primary_id),
                status=rpc_status.Status(
                    code=rpc_code.OK if is_primary else rpc_code.ALREADY_EXISTS
                ),
            )
            outbox.put_nowait(p4r.StreamMessageResponse(arbitration=update))

        return notify

    def _attempt(self, writer: Writer, update: p4r.Update) -> p4r.Error:
        try:
            change = writer.prepare(update)
            with self._forwarding:
                change()
        except RequestError as error:
            return p4r.Error(canonical_code=rpc_code.Code.Value(error.status), message=str(error))
        return p4r.Error(canonical_code=rpc_code.OK)

    def _configured(self) -> _Config:
        if self._config is None:
            # Clients look for these words.
            raise RequestError("No forwarding pipeline config set", "FAILED_PRECONDITION")
        return self._config

    def _check_device(self, device_id: int) -> None:
        if device_id != self._device_id:
            raise RequestError(f"this is device {self._device_id}, not {device_id}", "NOT_FOUND")

    def _check_writer(self, request: p4r.WriteRequest | _SetConfig) -> None:
        self._check_device(request.device_id)
        has_id = request.HasField("election_id")
        self._arbiter.check_primary(U128.decode(request.election_id) if has_id else None)
