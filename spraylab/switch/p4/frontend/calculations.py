"""Hashes over fields, and the checksums built on them."""

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.p4.document import MAX_WIDTH, Json, natural
from spraylab.switch.p4.expressions import ONE, Expression, binary, constant, ones
from spraylab.switch.p4.form import Body, Hash, HashInput, assign, when
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.frontend.operands import Operands
from spraylab.switch.p4.hashes import ALGORITHMS


class Calculations:
    """Makes the statements for a program's hashes and checksums."""

    def __init__(self, program: Json, headers: Headers) -> None:
        self._specs = {spec["name"]: spec for spec in program.get("calculations", [])}
        self._checksums = program.get("checksums", [])
        self._headers = headers

    def named(self, name: str) -> Hash:
        """One of the JSON's calculations."""
        return self.compute(self._specs[name])

    def compute(self, spec: Json) -> Hash:
        """A hash into a field of its own."""
        if spec["algo"] not in ALGORITHMS:
            raise UnsupportedFeatureError(f"the hash algorithm {spec['algo']!r}")
        inputs, with_payload = [], False
        for item in spec["input"]:
            if item["type"] == "field":
                field = self._headers.member(item["value"]).bits
                valid = self._headers.instances[item["value"][0]].valid
                inputs.append(HashInput(valid, field, field.width))
            elif item["type"] == "hexstr":
                width = natural(item["bitwidth"], MAX_WIDTH)
                inputs.append(HashInput(ONE, constant(int(item["value"], 16) & ones(width)), width))
            elif item["type"] == "payload":
                with_payload = True
            else:
                raise UnsupportedFeatureError(f"hash inputs of type {item['type']!r}")
        return Hash(self._headers.new_field(64), spec["algo"], inputs, with_payload)

    def verify_checksums(self) -> Body:
        """The stage before ingress."""
        body: Body = []
        for spec in self._checksums:
            if spec.get("verify", True):
                computed = self.named(spec["calculation"])
                differs = binary("!=", computed.target, self._headers.member(spec["target"]).bits)
                flag = assign(self._headers.standard("checksum_error"), ONE)
                valid = self._headers.instances[spec["target"][0]].valid
                applies = binary("and", valid, self._condition(spec))
                body += when(applies, [computed, *when(differs, flag)])
        return body

    def update_checksums(self) -> Body:
        """The stage after egress."""
        body: Body = []
        for spec in self._checksums:
            if spec.get("update", True):
                computed = self.named(spec["calculation"])
                store = assign(self._headers.member(spec["target"]).bits, computed.target)
                body += when(self._condition(spec), [computed, *store])
        return body

    def _condition(self, spec: Json) -> Expression:
        condition = spec.get("if_cond")
        return ONE if condition is None else Operands(self._headers).value(condition)
