"""Hashes over fields, and the checksums built on them."""

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.hashes import ALGORITHMS
from spraylab.switch.translate.expressions import Expressions
from spraylab.switch.translate.headers import Headers
from spraylab.switch.translate.source import MAX_WIDTH, Code, Json, Names, natural, ones, when


class Calculations:
    def __init__(self, program: Json, headers: Headers, names: Names) -> None:
        self._specs = {spec["name"]: spec for spec in program.get("calculations", [])}
        self._checksums = program.get("checksums", [])
        self._headers = headers
        self._names = names

    def named(self, name: str) -> tuple[Code, str]:
        return self.compute(self._specs[name])

    def compute(self, spec: Json) -> tuple[Code, str]:
        """Code that hashes the inputs, and the variable in which it leaves the result."""
        if spec["algo"] not in ALGORITHMS:
            raise UnsupportedFeatureError(f"the hash algorithm {spec['algo']!r}")
        bits, count, result = (self._names.variable() for _ in range(3))

        def append(value: str, width: int) -> Code:
            return [f"{bits} = {bits} << {width} | {value}", f"{count} = {count} + {width}"]

        code, payload = [f"{bits} = 0", f"{count} = 0"], ""
        for item in spec["input"]:
            if item["type"] == "field":
                field = self._headers.field(item["value"])
                valid = self._headers.instances[item["value"][0]].valid
                code += when(valid, append(field.bits, field.width))
            elif item["type"] == "hexstr":
                width = natural(item["bitwidth"], MAX_WIDTH)
                code += append(str(int(item["value"], 16) & ones(width)), width)
            elif item["type"] == "payload":
                payload = " + frame[offset:]"
            else:
                raise UnsupportedFeatureError(f"hash inputs of type {item['type']!r}")
        data = f"to_bytes({bits} << (-{count} & 7), {count} + 7 >> 3, 'big'){payload}"
        algorithm = self._names.constant(ALGORITHMS[spec["algo"]])
        return [*code, f"{result} = {algorithm}({data})"], result

    def verify_checksums(self) -> Code:
        code: Code = []
        for spec in self._checksums:
            if spec.get("verify", True):
                compute, result = self.named(spec["calculation"])
                target = self._headers.field(spec["target"])
                flag = self._headers.standard("checksum_error").assign("1")
                valid = self._headers.instances[spec["target"][0]].valid
                check = compute + when(f"{result} != {target.bits}", flag)
                code += when(f"{valid} and {self._condition(spec)}", check)
        return code

    def update_checksums(self) -> Code:
        code: Code = []
        for spec in self._checksums:
            if spec.get("update", True):
                compute, result = self.named(spec["calculation"])
                store = self._headers.field(spec["target"]).assign(result)
                code += when(self._condition(spec), compute + store)
        return code

    def _condition(self, spec: Json) -> str:
        condition = spec.get("if_cond")
        return "1" if condition is None else Expressions(self._headers).value(condition)
