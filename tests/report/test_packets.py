"""Captures, read by tshark with the dissector and by Scapy with the public layers."""

import shutil
import subprocess
from collections import Counter

import pytest
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6
from scapy.utils import rdpcap

from spraylab import api, layers
from spraylab.wire import frames, mrc
from tests.wire import headers

TROUBLE = {
    "topology": {"planes": 2, "hosts": 4, "hosts_per_leaf": 2},
    "traffic": {"pattern": "incast", "size": "600001"},
    "faults": [
        {"kind": "link-down", "target": "h3-p1l1", "at": "15us", "until": "40us"},
        {"kind": "switch-down", "target": "p0s1", "at": "20us"},
    ],
    "pcap": True,
    "pcap_links": ["p0s0-p0l0", "h0-p1l0"],
}
KINDS = {
    0xD1: "ack",
    0xD8: "request",
    0xD9: "endpoint_response",
    0xDC: "sack",
    0xDD: "nack",
    0xDE: "probe",
}


def tshark(run, name, *fields):
    if not shutil.which("tshark"):
        pytest.skip("tshark is not on PATH")
    command = ["tshark", "-n", "-X", f"lua_script:{run.path / 'mrc.lua'}", "-r", run.path / name]
    command += ["-T", "fields", *(f"-e{field}" for field in fields)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [
        line.replace("True", "1").replace("False", "0").split("\t") for line in output.splitlines()
    ]


def assert_capture_agrees(run):
    rows = tshark(
        run, "capture.pcapng", "mrc.opcode", "frame.packet_flags_direction", "mrc.retransmission",
        "mrc.trimmed", "mrc.psn", "mrc.ev", "frame.time_epoch", "mrc.payload_length",
        "_ws.lua.error", "mrc.too_short",
    )  # fmt: skip
    assert all(row[0] and row[8:] == ["", ""] for row in rows)
    kinds = Counter(KINDS.get(int(row[0], 16), "data") for row in rows)
    logged = run.table("packets")
    names = logged["kind"].cast(str).replace({"port_status": "request", "ev_probe": "request"})
    assert kinds == Counter(names)
    data = [row for row in rows if int(row[0], 16) not in KINDS]
    sent = [row for row in data if int(row[1], 16) == 2]
    packets = run.summary["packets"]
    assert Counter(row[2] for row in sent) == {"0": packets["data"], "1": packets["retransmitted"]}
    assert sum(row[3] == "1" for row in data) == packets["trimmed"] > 0
    assert 2 * len(sent) - len(data) == packets["lost"] > 0
    assert sum(int(row[7]) for row in sent if row[2] == "0") == run.summary["bytes"]["offered"]
    own = logged.filter(kind="data", event="sent").select("psn", "ev", "time_us").rows()
    seen = [(int(row[4]), int(row[5], 16), float(row[6]) * 1e6) for row in sent]
    for ours, theirs in zip(sorted(own), sorted(seen), strict=True):
        assert theirs == pytest.approx(ours, abs=0.001)

    links = {row["port"]: row for row in run.table("links").iter_rows(named=True)}
    between = Counter(
        name for name, _ in tshark(run, "p0l0-p0s0.pcapng", "frame.interface_name", "mrc.psn")
    )
    assert between == {name: links[name]["tx"] for name in ("p0l0-p0s0", "p0s0-p0l0")}
    assert (
        len(tshark(run, "h0-p1l0.pcapng", "mrc.psn"))
        == links["h0-p1l0"]["tx"] + links["h0-p1l0"]["rx"]
    )


@pytest.mark.parametrize("keys", [{}, {"srv6": "srh", "pcap_snap": 250}])
def test_tshark_decodes_every_frame_and_agrees_with_the_summary(simulate, keys):
    assert_capture_agrees(simulate(**TROUBLE, **keys))


@pytest.mark.alone
@pytest.mark.parametrize("switch", ["embedded", pytest.param("bmv2", marks=pytest.mark.bmv2)])
def test_so_it_does_under_mininet_where_the_live_view_tells_the_story(
    switch, write_scenario, tmp_path
):
    views = []
    scenario = api.load_scenario(write_scenario(**TROUBLE))
    # Slow enough for the view, which follows the wall clock, to show the first 15 µs apart.
    run = api.emulate(
        scenario, tmp_path / "out", switch=switch, dilation=120_000, on_progress=views.append
    )
    views = [progress.live for progress in views if progress.live]
    lines = [text for _, text in sorted(event for live in views for event in live.events)]
    assert lines[:2] == ["link-down h3-p1l1 begins", "h3 lost carrier on plane 1"]
    assert {live.planes[1].ports_up for live in views if live.planes[1].ports == 4} == {3, 4}
    assert 250 < max(live.planes[0].gbps for live in views) < 330
    assert_capture_agrees(run)


def test_roce_is_left_to_wiresharks_own_dissector(simulate):
    run = simulate(
        traffic={"pattern": "send", "size": "20kB"}, transport="roce", forwarding="ecmp", pcap=True
    )
    rows = tshark(run, "capture.pcapng", "infiniband.bth.opcode", "mrc.opcode")
    assert {tuple(row) for row in rows} == {("6", ""), ("9", ""), ("10", ""), ("17", "")}


def test_scapy_reads_every_frame_as_the_nic_does_and_writes_it_back(simulate):
    run = simulate(**TROUBLE | {"traffic": {"pattern": "incast", "size": "300001"}})
    seen = set()
    for packet in rdpcap(str(run.path / "h0-p1l0.pcapng")):
        ours, header = frames.open_frame(bytes(packet), 4791), packet[layers.Mrc]
        assert (header.opcode, header.qp, header.psn) == (ours.opcode, ours.qp, ours.psn)
        if (key := (header.opcode, ours.trimmed)) in seen:
            continue
        seen.add(key)
        if layers.Sack in packet:
            sack, theirs = headers.fields(headers.read(mrc.Sack, ours)), packet[layers.Sack]
            assert sack == {name: theirs.getfieldval(name) for name in sack}
        assert type(header.payload).__name__ in layers.__all__
        original = bytes(packet)
        if not ours.trimmed:
            header.icrc = None
        assert bytes(packet) == original
    assert len(seen) >= 6


def test_a_packet_made_with_scapy_is_valid_mrc():
    header = layers.Mrc(opcode="write_only_immediate", has_timestamp=1, psn=5)
    packet = IPv6(src="fd00::1", dst="fd00::2") / UDP(sport=7) / header
    packet /= layers.Write(timestamp=9, length=5, immediate=77) / b"hello"
    opened = frames.open_frame(bytes(12) + b"\x86\xdd" + bytes(packet), 4791)
    write = mrc.WriteHeader()
    write.read(opened)
    assert (opened.psn, write.timestamp, write.immediate, opened.body()) == (5, 9, 77, b"hello")


@pytest.mark.parametrize("port", [4791, 4971])
def test_a_trims_nack_states_the_trimmed_length_and_still_has_an_icrc(simulate, port):
    traffic = {"pattern": "incast", "size": "600kB"}
    run = simulate(topology=TROUBLE["topology"], traffic=traffic, pcap=True, nic={"udp_port": port})
    packets = rdpcap(str(run.path / "capture.pcapng"), 3000)
    nack = next(packet for packet in packets if layers.Nack in packet)
    trimmed = next(packet for packet in packets if packet[layers.Mrc].icrc is False)
    assert nack[UDP].len == trimmed[UDP].len == 8 + 12 + 24 + 4096 + 4
    assert nack[layers.Mrc].has_valid_icrc()
    assert not trimmed[layers.Mrc].has_valid_icrc()
    nack[layers.Nack].nack_psn ^= 1
    assert not nack[layers.Mrc].has_valid_icrc()

    fields = "mrc.opcode", "mrc.nack.trimmed_length", "mrc.icrc_ok", "mrc.trimmed"
    rows = [row for row in tshark(run, "capture.pcapng", *fields) if int(row[0], 16) == mrc.NACK]
    assert len(rows) == 2 * run.summary["packets"]["trimmed"]
    assert {tuple(row[2:]) for row in rows} == {("1", "0")}
    assert "4144" in {row[1] for row in rows}


@pytest.mark.parametrize("keys", [{}, {"srv6": "srh"}])
def test_both_dissectors_read_the_extensions_alike(simulate, keys):
    run = simulate(
        topology={"hosts": 4, "hosts_per_leaf": 2},
        traffic={"pattern": "incast", "size": "300kB"},
        congestion="rccc",
        telemetry="queue",
        pcap=True,
        **keys,
    )
    packets = rdpcap(str(run.path / "capture.pcapng"))
    fields = "mrc.field", "mrc.tag.value", "mrc.echo.value", "_ws.lua.error", "mrc.too_short"
    seen = set()
    for frame, row in zip(packets, tshark(run, "capture.pcapng", *fields), strict=True):
        inner = frame[layers.Mrc].payload
        extension = (
            inner if isinstance(inner, layers.Extension) else getattr(inner, "extension", None)
        )
        values, echoes = (extension.values, extension.echoes) if extension else ([], [])
        parts = (
            values,
            [frame[layers.Tag].value] if layers.Tag in frame else [],
            [own.value for own in echoes],
        )
        assert row == [*(",".join(map(str, part)) for part in parts), "", ""]
        seen |= {(type(inner).__name__, n) for n, part in enumerate(parts) if any(part)}
    assert seen == {("Write", 0), ("Write", 1), ("Sack", 2), ("Extension", 0)}
