"""What the translator computes, and what it refuses."""

import json
import re
import struct

import pytest
from scapy.utils import checksum
from switch_bench import Bench
from switch_programs import document, program

from spraylab.switch.errors import ProgramError, UnsupportedFeatureError
from spraylab.switch.p4.hashes import ALGORITHMS
from spraylab.switch.p4.splitmix import SplitMix64
from spraylab.switch.program import load_program

pytestmark = pytest.mark.usefixtures("own_cache", "backend")

ETHERNET = bytes(14)


def compute(bench, op, a=0, b=0, signed_a=0):
    frame = ETHERNET + struct.pack("!BBBbIH", op, a, b, signed_a, 0, 0)
    return bench.send(frame).frame[18:22].hex()


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ((0, 200, 100), "2c642038"),  # wrapping + - * and negation
        ((2, 200, 1), "9064c9c7"),  # << >> |+| |-|
        ((2, 200, 255), "0000ff00"),
        ((3, 0, 0, -7), "fffffffc"),  # sign extension and an arithmetic shift
        ((6, 0xAB), "000ab000"),  # assignment to a slice
    ],
)
def test_arithmetic(operands, expected):
    assert compute(Bench(program("computing")), *operands) == expected


def test_registers_keep_their_cells_apart_and_wrap():
    bench = Bench(program("computing"))
    totals = [
        compute(bench, 13, cell, add)[6:] for cell, add in [(0, 200), (1, 5), (0, 100), (0, 0)]
    ]
    assert totals == ["c8", "05", "2c", "00"]


def test_random_numbers_are_splitmix64_scaled_to_the_range():
    words = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    stream = SplitMix64(0)
    assert stream.draw(10, 25) == 10 + (words[0] >> 60)
    assert stream.draw(0, 2**128 - 1) == words[1] << 64 | words[2]


@pytest.mark.parametrize(("name", "check"), [("crc16", 0xBB3D), ("crc32", 0xCBF43926)])
def test_crcs_give_their_published_check_values(name, check):
    assert ALGORITHMS[name](b"123456789") == check


@pytest.mark.parametrize(
    "data", [b"", b"\0\0", b"\xff\xff", b"\xff\xfe\0\x01", b"odd", b"\xff" * 99]
)
def test_the_internet_checksum_agrees_with_scapy(data):
    assert ALGORITHMS["csum16"](data) == checksum(data)


@pytest.mark.parametrize(
    ("given", "error", "expected"),
    [
        ("0060 0203 aabb cc", 0, "0060 0203 aabb cc"),
        ("1060 0203 aabb", 0, "1060 03 aabb"),  # pop
        ("2060 03 aabb", 0, "2060 aa03 aabb"),  # push
        ("3060 03 aabb cc", 0, "3060 03 aabb aabb cc"),  # copy a header
        ("4060 03 aabb cc", 0, "4060 03 cc"),  # remove one
        ("5160 020407 aabb", 0, "5160 020607 aabb"),  # an index known only at run time
        ("0022 1111 aabb cc", 0, "0022 aabb cc"),  # advance
        ("4040 aa1b cc", 0, "4040 cc"),  # lookahead
        ("0060 03 aa", 1, "0060 03 aa"),  # too short
        ("0060 020202 02", 2, "0060 020202 02"),  # stack overflow
        ("00e0 03", 3, "00e0 03"),  # verify
    ],
)
def test_parsing(given, error, expected):
    frame = Bench(program("parsing")).send(ETHERNET + bytes.fromhex(given)).frame
    assert (frame[14], frame[17:]) == (error, bytes.fromhex(expected))


def test_a_parser_that_loops_without_reading_times_out():
    changed = document("parsing")
    label = next(s for s in changed["parsers"][0]["parse_states"] if s["name"] == "label")
    label.update(parser_ops=[], transition_key=[])
    label["transitions"] = [{"type": "default", "value": None, "next_state": "label"}]
    sent = Bench(load_program(json.dumps(changed))).send(ETHERNET + bytes.fromhex("0060"))
    assert sent.frame[14] == 3


def with_primitive(op, *parameters):
    def change(changed):
        for action in changed["actions"]:
            action["primitives"].append({"op": op, "parameters": list(parameters)})

    return change


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (with_primitive("_jump", {"type": "hexstr", "value": "0x0"}), "loops"),
        (lambda d: d.update(header_unions=[{"name": "either"}]), "header unions"),
        (lambda d: d.update(parse_vsets=[{"name": "ports"}]), "value sets"),
        (lambda d: d["header_types"][-1]["fields"].append(["options", "*"]), "varbit.*options"),
        (lambda d: d["calculations"][0].update(algo="toeplitz"), "'toeplitz'"),
        (lambda d: d.update(headers=[]), "v1model"),
    ],
)
def test_an_unsupported_feature_is_refused_by_name(change, named):
    changed = document("computing")
    change(changed)
    with pytest.raises(UnsupportedFeatureError, match=named):
        load_program(json.dumps(changed))


@pytest.mark.parametrize("section", ["counter_arrays", "register_arrays"])
def test_two_arrays_of_one_name_are_refused(section):
    changed = document("computing")
    changed[section] *= 2
    with pytest.raises(ProgramError, match="used twice"):
        load_program(json.dumps(changed))


@pytest.mark.parametrize("text", ["", "[]", "{}", b"\xff", '{"headers": 3}', "[" * 100_000])
def test_what_is_no_program_is_refused(text):
    with pytest.raises(ProgramError):
        load_program(text)


HOSTILE = "'\"\\\n)\nraise SystemExit #{0}"


@pytest.mark.parametrize("name", ["spraylab", "parsing", "matching", "computing"])
def test_names_never_reach_the_generated_code(name, backend):
    original = document(name)
    own = ["headers", "header_types", "header_stacks", "actions", "counter_arrays", "calculations"]
    things = [thing for section in [*own, "register_arrays"] for thing in original[section]]
    things += [t for pipeline in original["pipelines"] for t in pipeline["tables"]]
    things += original["parsers"][0]["parse_states"]
    names = {thing["name"] for thing in things}
    names |= {f[0] for t in original["header_types"][2:] for f in t["fields"]}
    names -= {"standard_metadata", "priority", "start", "value", "op", "mask"}  # JSON's own words

    def rename(found):
        return json.dumps(found[1] + HOSTILE) if found[1] in names else found[0]

    renamed = re.sub(r'"((?:[^"\\]|\\.)*)"', rename, json.dumps(original))
    assert renamed.count("SystemExit") > len(names)
    assert load_program(renamed).source == program(name).source
    assert load_program(renamed).backend == backend


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["counter_arrays"][0].update(size=HOSTILE),
        lambda d: d["register_arrays"][0].update(bitwidth=HOSTILE),
        lambda d: d["header_types"][-1]["fields"].append(["wide", HOSTILE]),
        lambda d: d.update(errors=[[name, HOSTILE] for name, _ in d["errors"]]),
        with_primitive("truncate", {"type": "hexstr", "value": HOSTILE}),
        with_primitive("truncate", {"type": "expression", "value": {"op": HOSTILE, "right": None}}),
    ],
)
def test_text_in_place_of_a_number_or_an_operator_is_refused(change):
    changed = document("computing")
    change(changed)
    with pytest.raises(ProgramError):
        load_program(json.dumps(changed))
