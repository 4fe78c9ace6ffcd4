"""P4Runtime for an embedded switch, so that a controller cannot tell it from BMv2."""

import queue
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_code, rpc_status

from spraylab.switch.arbitration import MAX_CLIENTS, Arbiter, Notify
from spraylab.switch.codec import Codec
from spraylab.switch.device import Switch
from spraylab.switch.errors import ProgramError, RequestError
from spraylab.switch.program import Program, load_program
from spraylab.switch.reads import Reader
from spraylab.switch.writes import Writer
from spraylab.values.errors import SpraylabError

_API_VERSION = "1.3.0"

_SetConfig = p4r.SetForwardingPipelineConfigRequest
_GetConfig = p4r.GetForwardingPipelineConfigRequest
_Outbox = queue.SimpleQueue[p4r.StreamMessageResponse | RequestError | None]

# Switches that are given one program at the same moment wait for a single translation.
_translating = threading.Lock()


def serve(switch: Switch, address: str, device_id: int, lock: threading.Lock) -> grpc.Server:
    """Start a server on its own threads. Whoever else uses `switch` must hold `lock`.

    Stop the server before the process exits: a client's open stream keeps a thread alive.
    """
    threads = ThreadPoolExecutor(MAX_CLIENTS + 4, thread_name_prefix=f"p4runtime-{device_id}")
    # gRPC would otherwise share a port that is already in use, and get half of its clients.
    server = grpc.server(threads, options=[("grpc.so_reuseport", 0)])
    p4r_grpc.add_P4RuntimeServicer_to_server(_Service(switch, device_id, lock), server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise SpraylabError(f"cannot serve P4Runtime on {address}; is the port in use?") from None
    server.start()
    return server


class _Config(NamedTuple):
    message: p4r.ForwardingPipelineConfig
    program: Program
    codec: Codec


@contextmanager
def _refusals_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        context.abort(grpc.StatusCode[error.status], str(error))
    except ProgramError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


class _Service(p4r_grpc.P4RuntimeServicer):
    def __init__(self, switch: Switch, device_id: int, lock: threading.Lock) -> None:
        self._switch = switch
        self._device_id = device_id
        self._forwarding = lock
        self._one_request = threading.Lock()  # forwarding changes no entry, so reads need only this
        self._arbiter = Arbiter()
        self._config: _Config | None = None

    def Capabilities(  # noqa: N802
        self, request: p4r.CapabilitiesRequest, context: grpc.ServicerContext
    ) -> p4r.CapabilitiesResponse:
        return p4r.CapabilitiesResponse(p4runtime_api_version=_API_VERSION)

    def SetForwardingPipelineConfig(  # noqa: N802
        self, request: _SetConfig, context: grpc.ServicerContext
    ) -> p4r.SetForwardingPipelineConfigResponse:
        with _refusals_as_status(context), self._one_request:
            self._check_writer(request)
            if request.action == _SetConfig.UNSPECIFIED:
                raise RequestError("the request has no action")
            if request.action not in (_SetConfig.VERIFY, _SetConfig.VERIFY_AND_COMMIT):
                raise RequestError("use VERIFY or VERIFY_AND_COMMIT", "UNIMPLEMENTED")
            with _translating:
                program = load_program(request.config.p4_device_config)
            config = _Config(request.config, program, Codec(request.config.p4info, program.schema))
            if request.action == _SetConfig.VERIFY_AND_COMMIT:
                with self._forwarding:
                    self._switch.set_program(program)
                self._config = config
        return p4r.SetForwardingPipelineConfigResponse()

    def GetForwardingPipelineConfig(  # noqa: N802
        self, request: _GetConfig, context: grpc.ServicerContext
    ) -> p4r.GetForwardingPipelineConfigResponse:
        with _refusals_as_status(context):
            self._check_device(request.device_id)
            response = p4r.GetForwardingPipelineConfigResponse(config=self._configured().message)
        if request.response_type not in (_GetConfig.ALL, _GetConfig.P4INFO_AND_COOKIE):
            response.config.ClearField("p4info")
        if request.response_type not in (_GetConfig.ALL, _GetConfig.DEVICE_CONFIG_AND_COOKIE):
            response.config.ClearField("p4_device_config")
        return response

    def Write(  # noqa: N802
        self, request: p4r.WriteRequest, context: grpc.ServicerContext
    ) -> p4r.WriteResponse:
        with _refusals_as_status(context), self._one_request:
            self._check_writer(request)
            writer = Writer(self._configured().codec, self._switch.pipeline)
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
            context.abort(grpc.StatusCode.UNKNOWN, status.message)
        return p4r.WriteResponse()

    def Read(  # noqa: N802
        self, request: p4r.ReadRequest, context: grpc.ServicerContext
    ) -> Iterator[p4r.ReadResponse]:
        with _refusals_as_status(context), self._one_request:
            self._check_device(request.device_id)
            codec, pipeline = self._configured().codec, self._switch.pipeline
            with self._forwarding:
                tallies = pipeline.copy_counters()
            reader = Reader(codec, pipeline, tallies)
            for entity in request.entities:
                reader.read(entity)
        yield reader.response

    def StreamChannel(  # noqa: N802
        self, request_iterator: Iterator[p4r.StreamMessageRequest], context: grpc.ServicerContext
    ) -> Iterator[p4r.StreamMessageResponse]:
        # A client also hears of other clients' bids, so its own are read on a second thread.
        outbox: _Outbox = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(request_iterator, outbox), daemon=True).start()
        with _refusals_as_status(context):
            while (message := outbox.get()) is not None:
                if isinstance(message, RequestError):
                    raise message
                yield message

    def _listen(self, requests: Iterator[p4r.StreamMessageRequest], outbox: _Outbox) -> None:
        client, refusal = self._notifier(outbox), None
        try:
            for request in requests:
                if request.HasField("arbitration"):
                    self._check_device(request.arbitration.device_id)
                    self._arbiter.bid(client, U128.decode(request.arbitration.election_id))
        except RequestError as error:
            refusal = error
        except grpc.RpcError:
            pass  # the client has gone
        finally:
            self._arbiter.leave(client)
            outbox.put(refusal)

    def _notifier(self, outbox: _Outbox) -> Notify:
        def notify(primary_id: int, is_primary: bool) -> None:
            update = p4r.MasterArbitrationUpdate(
                device_id=self._device_id,
                election_id=U128.encode(primary_id),
                status=rpc_status.Status(
                    code=rpc_code.OK if is_primary else rpc_code.ALREADY_EXISTS
                ),
            )
            outbox.put(p4r.StreamMessageResponse(arbitration=update))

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
