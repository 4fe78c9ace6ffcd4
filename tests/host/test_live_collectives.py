"""A live collective gives the right values, by the messages that planned traffic would send."""

import pytest

from spraylab.host.live import mailbox
from tests.host.apps import logged

ALGORITHMS = ["ring", "tree", "halving-doubling", "nccl"]
NODES = {"planes": 2, "hosts": 8, "hosts_per_leaf": 4, "gpus_per_node": 2}
EVERY_CALL = """
n, me = rank.ranks, rank.number
def of(other, count):
    return np.arange(count * n, dtype=np.float64).reshape(-1, 1) * 0.25 + 1000 * other
for count in (0, 1, 5003):
    all_ = np.stack([of(other, count) for other in range(n)])
    own = all_[me]
    calls = [
        rank.all_reduce(own), rank.all_reduce(own.astype(np.int16), "max"), rank.reduce(own, n - 1),
        rank.reduce_scatter(own), rank.broadcast(own, 1), rank.all_gather(own),
        rank.all_to_all([own[:peer] for peer in range(n)]), rank.barrier(),
    ]
    total, most, reduced, share, root, stacked, parts, _ = await asyncio.gather(*calls)
    assert np.array_equal(total, all_.sum(0))
    assert np.array_equal(most, all_.astype(np.int16).max(0))
    assert np.array_equal(reduced, total) if me == n - 1 else reduced is None
    assert np.array_equal(share, np.split(total, n)[me])
    assert np.array_equal(root, all_[1])
    assert np.array_equal(stacked, all_)
    assert np.array_equal(np.stack(parts), all_[:, :me])
    rank.log("checked", count)
"""
NOISY_SUM = """
own = np.random.default_rng(rank.number).normal(size=100_001).astype(np.float32)
await rank.sleep(rank.rng.uniform(0, 30))
rank.log("bits", (await rank.all_reduce(own)).view(np.uint32).sum(dtype=np.uint32))
"""


@pytest.mark.parametrize("ranks", [2, 3, 6])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_call_gives_the_right_values(algorithm, ranks, run_app):
    item = {"algorithm": algorithm} | ({} if algorithm == "nccl" else {"chunk": 9_999})
    run = run_app(EVERY_CALL, item=item, ranks=ranks)
    assert run.summary["completed"]
    assert len(logged(run, "checked")) == 3 * ranks


@pytest.mark.parametrize("shape", ["ring", "tree"])
@pytest.mark.parametrize("protocol", ["ll", "ll128", "simple"])
def test_nccl_gives_the_right_values_across_nodes(shape, protocol, run_app):
    item = {"nccl": {"algorithm": shape, "protocol": protocol, "channels": 3}}
    run = run_app(EVERY_CALL, item=item, topology=NODES, ranks=7)
    assert len(logged(run, "checked")) == 21
    sizes = run.summary["bytes"]
    assert sizes["scale_up"] > 0
    assert sizes["delivered"] == sizes["offered"] > 0


@pytest.mark.parametrize(
    "keys",
    [
        {"transport": "roce", "nic": {"queue_pairs": 2}},
        {
            "nic": {"queue_pairs": 3},
            "faults": [{"kind": "link-loss", "target": "all", "rate": 0.02}],
        },
        {"nic": {"memory_rate": "50Gbps"}, "srv6": "srh", "payload": True},
    ],
)
def test_values_survive_each_kind_of_nic(keys, run_app):
    assert len(logged(run_app(EVERY_CALL, ranks=5, **keys), "checked")) == 15


@pytest.mark.parametrize("keys", [{}, {"costs": "default"}, {"topology": NODES}])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_it_sends_what_the_pattern_does(algorithm, keys, run_app, simulate):
    item = {"algorithm": algorithm}
    live = run_app("await rank.all_reduce(1_200_000)", item=item, **keys)
    planned = simulate(traffic={"pattern": "all-reduce", "size": 1_200_000} | item, **keys)

    def messages(run):
        return sorted(run.table("flows").select("source", "destination", "bytes").rows())

    assert messages(live) == messages(planned)
    assert live.summary["completion_us"] == pytest.approx(
        planned.summary["completion_us"], rel=0.05
    )
    ours, theirs = live.summary["phases"][1], planned.summary["phases"][0]
    for key in ("bytes", "scale_up_bytes", "messages", "operation", "algorithm", "size", "steps"):
        assert ours[key] == theirs[key]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_neither_timing_nor_faults_change_a_sum(algorithm, run_app):
    item, loss = {"algorithm": algorithm}, [{"kind": "link-loss", "target": "all", "rate": 0.02}]
    healthy = run_app(NOISY_SUM, item=item)
    lossy = run_app(NOISY_SUM, item=item, seed=2, faults=loss)
    assert lossy.summary["packets"]["lost"] > 0
    assert len({*logged(healthy, "bits"), *logged(lossy, "bits")}) == 1


def test_the_algorithm_decides_how_a_sum_is_rounded(run_app):
    runs = (run_app(NOISY_SUM, item={"algorithm": name}) for name in ALGORITHMS[:3])
    assert len({logged(run, "bits")[0] for run in runs}) == 3


def test_a_packet_that_is_put_in_the_wrong_place_gives_a_wrong_result(run_app, monkeypatch):
    right, read = logged(run_app(NOISY_SUM), "bits"), mailbox._Source.read

    def misread(self, offset, size, target, at):
        read(self, 0 if offset == 4096 else offset, size, target, at)

    monkeypatch.setattr(mailbox._Source, "read", misread)
    assert set(logged(run_app(NOISY_SUM), "bits")).isdisjoint(right)


def test_groups_run_at_once_and_each_call_is_a_phase(run_app):
    run = run_app(
        """
        row = range(rank.number // 4 * 4, rank.number // 4 * 4 + 4)
        column = [rank.number % 4, rank.number % 4 + 4]
        calls = [rank.all_reduce(np.array([rank.number]), group=g) for g in (row, column)]
        assert [own[0] for own in await asyncio.gather(*calls)] == [sum(row), sum(column)]
        assert await rank.all_reduce(np.int64(5), group=[rank.number]) == 5
        """
    )
    calls = run.summary["phases"][1:]
    assert sorted(phase["ranks"] for phase in calls) == [2, 2, 2, 2, 4, 4]
    assert [phase["name"] for phase in calls] == [f"all-reduce {n}" for n in range(1, 7)]
    assert {phase["start_us"] for phase in calls} == {0}
