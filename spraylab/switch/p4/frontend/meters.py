"""Meters, as arithmetic on registers: the two-rate three-colour marker of RFC 2698."""

from spraylab.switch.p4.expressions import MAX_LENGTH as _MAX_LENGTH
from spraylab.switch.p4.expressions import ONE, Expression, Field, Input, binary, constant, fit
from spraylab.switch.p4.form import Body, ReadRegister, WriteRegister, assign, first_of, when
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.requests import METER_CELLS, TOKEN, MeterCell, meter_register
from spraylab.switch.schema import Schema

_GREEN, _YELLOW, _RED = map(constant, range(3))
_NOW = fit(Input(-(1 << 63), (1 << 63) - 1, "now"), 48)


def meter_packet(
    schema: Schema, headers: Headers, name: str, index: Expression
) -> tuple[Body, Field]:
    """The statements, and the field where they leave the colour. `index` must be in range."""
    register = schema.registers[meter_register(name)]
    first = headers.new_field(40)
    body = assign(first, binary("*", index, METER_CELLS))

    def read(cell: int) -> Field:
        body.append(
            ReadRegister(value := headers.new_field(64), binary("+", first, cell), register)
        )
        return value

    def write(cell: int, value: Expression) -> Body:
        return [WriteRegister(register, binary("+", first, cell), fit(value, 64))]

    is_set, gap = read(MeterCell.IS_SET), fit(binary("-", _NOW, read(MeterCell.LAST_US)), 48)
    tokens = {}
    for cell in (MeterCell.RATE, MeterCell.PEAK_RATE):
        rate, burst, tokens[cell] = (read(cell + step) for step in range(3))
        filled = binary("+", tokens[cell], binary("*", gap, rate))
        body += assign(tokens[cell], binary("min", filled, burst))
    size = Input(0, _MAX_LENGTH, "size") if schema.meters[name].counts_bytes else ONE
    cost, colour = binary("*", size, TOKEN), headers.new_field(2)
    committed, peak = tokens.values()
    pay, pay_peak = (assign(own, binary("-", own, cost)) for own in (committed, peak))
    judge = first_of(
        [
            (binary("<", peak, cost), assign(colour, _RED)),
            (binary("<", committed, cost), assign(colour, _YELLOW) + pay_peak),
            (ONE, pay + pay_peak),
        ]
    )
    keep = [step for cell, own in tokens.items() for step in write(cell + 2, own)]
    marking = when(is_set, judge + keep + write(MeterCell.LAST_US, _NOW))
    return [*body, *assign(colour, _GREEN), *marking], colour
