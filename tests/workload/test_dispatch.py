"""Token-level expert dispatch."""

from collections import Counter
from dataclasses import replace

import pytest

from spraylab import api
from spraylab.experiment.experiment import Experiment
from spraylab.workload.dispatch import Dispatch, assign_cores
from tests.engines.checks import assert_intact

FABRIC = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2, "link_rates": {"p0l0-p0s0": "20Gbps"}}
LOSS = [{"kind": "link-loss", "target": "all", "rate": "2%"}]
# A token is four packets.
TRAFFIC = {"capture": "granite-moe.json.gz", "layers": 1, "hidden_size": 7168}


def hostile(simulate, **dispatch):
    traffic = TRAFFIC | {"dispatch": {"batch": 6, **dispatch}}
    # The timer leaves a lost packet missing for longest.
    return simulate(topology=FABRIC, faults=LOSS, traffic=traffic, loss_detector="timer")


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("flag", ["separate", "block", "sentinel"])
def test_under_reordering_and_loss_no_token_is_consumed_early(simulate, flag, overlap):
    run = hostile(simulate, flag=flag, overlap=overlap, hop_aware=overlap)
    assert_intact(run.summary)
    assert run.summary["packets"]["lost"] > 10
    assert run.summary["reordering"]["max"] > 10
    # The rank checks each token. This checks the last of them again, from the NIC's own log.
    placed = run.table("packets").filter(event="placed").group_by("host").max()
    times = placed.join(run.table("milestones").filter(name="packed"), "host", suffix="_packed")
    assert (times["time_us_packed"] > times["time_us"]).to_list() == [True] * 4


def test_a_sender_that_flags_without_waiting_for_its_data_is_caught(simulate, monkeypatch):
    honest = Dispatch.phase

    def hasty(self, name):
        phase = honest(self, name)
        flows = [
            flow._replace(after=flow.after[:1])
            if flow.step.cost == 3
            and flow.source == phase.flows[flow.after[-1]].source
            and phase.flows[flow.after[0]].step.milestone
            else flow
            for flow in phase.flows
        ]
        return replace(phase, flows=flows)

    monkeypatch.setattr(Dispatch, "phase", hasty)
    assert "consumed a token before all of it" in hostile(simulate).summary["stopped"]


def test_every_technique_moves_the_same_tokens_and_counts_its_own_control_bytes(write_scenario):
    def sizes(**dispatch):
        path = write_scenario(topology={"hosts": 4}, traffic=TRAFFIC | {"dispatch": dispatch})
        [phase] = Experiment(api.load_scenario(path)).layout.phases
        return phase.bytes - phase.control_bytes, phase.control_bytes

    payload, counts = sizes()
    assert counts == 4 * 3 * 8 * 32
    assert sizes(flag="sentinel", overlap=True, hop_aware=True) == (payload, counts)
    assert sizes(overlap=True) == (payload, 2 * counts)
    assert sizes(flag="block") == (payload, counts + payload // 14336 * 30 * 32)


@pytest.mark.parametrize(
    ("dispatch", "barriers"),
    [
        ({}, 2),
        ({"flag": "sentinel"}, 1),
        ({"overlap": True}, 1),
        ({"flag": "block", "overlap": True}, 0),
    ],
)
def test_each_technique_takes_one_barrier_off_the_critical_path(simulate, dispatch, barriers):
    def latency(cost):
        traffic = TRAFFIC | {"dispatch": dispatch | {"batch": 1, "barrier_cost": cost}}
        return simulate(topology={"hosts": 2}, traffic=traffic).summary["dispatch"]["packed_us"]

    assert latency("200us") - latency("100us") == pytest.approx(100 * barriers, abs=0.01)


def test_hop_aware_cores_get_equal_shares_of_each_distance():
    tokens = [[0, 0, 0, 1], [2, 2, 2, 2], [1, 1, 2, 0]]
    assert assign_cores(tokens, 2, None) == [[0, 0, 0, 1, 1, 1, 2, 0], [2, 2, 2, 2]]
    first, second = map(Counter, assign_cores(tokens, 2, lambda rank: rank))
    assert first.total() == second.total()
    assert all(abs(first[rank] - second[rank]) <= 1 for rank in range(3))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("traffic.dispatch.batch=999", "need 15984 tokens"),
        ("nic.mtu=1000", "multiple of 512"),
        ("traffic.scale=0.5", "does not apply"),
    ],
)
def test_a_dispatch_that_cannot_be_is_refused(setting, message):
    with pytest.raises(api.SpraylabError, match=message):
        api.load_scenario("dispatch", [setting])
