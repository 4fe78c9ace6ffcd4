import random
from collections import Counter

import pytest

from spraylab import api
from spraylab.experiment.experiment import Experiment
from spraylab.scenario.traffic.training import TrainingSpec
from spraylab.workload.collectives import transfers
from spraylab.workload.models import PRESETS
from spraylab.workload.training import training_step

WHOLE = 2**62


def step(**keys):
    return training_step(TrainingSpec(**keys).build(), random.Random(1))


def sent_by(workload, rank, word):
    calls = (call for phase in workload.phases if word in phase.name for call in phase.calls)
    own = (t for call in calls if rank in call.group for t in transfers(call, chunk=WHOLE))
    return sum(transfer.size for transfer in own if transfer.source == rank)


@pytest.mark.parametrize(("preset", "billions"), [("deepseek-v3", 671.0), ("mixtral", 46.7)])
def test_a_preset_has_its_models_published_size(preset, billions):
    model = PRESETS[preset]
    layers = range(model.layers)
    total = model.dense_parameters(layers) + model.expert_parameters(layers)
    assert round(total / 1e9, 1) == billions


@pytest.mark.parametrize(
    ("preset", "hidden", "layers", "sparse", "out", "back"),
    [
        ("deepseek-v3", 7168, 30, 27, 4096 * 4 * 7408, 4096 * 4 * 14336),
        ("mixtral", 4096, 16, 16, 4096 * 2 * 8192, 4096 * 2 * 8192),
    ],
)
def test_a_presets_bytes_match_the_formulas(preset, hidden, layers, sparse, out, back):
    t, d, e, m = 2, 8, 4, 3
    workload = step(preset=preset, tensor=t, data=d, expert=e, pipeline=2, microbatches=m)
    activations, model = 4096 * hidden * 2, PRESETS[preset]
    assert sent_by(workload, 0, "all-reduce") == layers * m * 8 * activations * (t - 1) / t
    assert sent_by(workload, 0, "send") == sent_by(workload, 31, "send") == m * activations / t
    assert sent_by(workload, 0, "dispatch") == sparse * 2 * m * out / t * (e - 1) / e
    assert sent_by(workload, 0, "combine") == sparse * 2 * m * back / t * (e - 1) / e
    dense = 2 * model.dense_parameters(range(layers)) / t
    experts = 2 * sparse * model.experts * 3 * hidden * model.expert_ffn_size / (t * e)
    assert sent_by(workload, 0, "dense gradients") == 2 * dense * (d - 1) / d
    assert sent_by(workload, 0, "expert gradients") == 2 * experts * (d / e - 1) / (d / e)


def test_groups_follow_megatrons_numbering():
    workload = step(preset="mixtral", layers=2, tensor=2, data=4, expert=2, pipeline=2)

    def groups(word):
        phase = next(phase for phase in workload.phases if word in phase.name)
        return [list(call.group) for call in phase.calls]

    assert groups("attention") == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert groups("dispatch") == [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert groups("stage 0 expert gradients") == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert groups("stage 1 dense gradients") == [[8, 10, 12, 14], [9, 11, 13, 15]]
    assert groups("send")[3] == [3, 11]


def test_a_pipeline_idles_for_the_textbook_share(simulate):
    p, m, each = 4, 6, 3 * 10_000
    job = {"preset": "mixtral", "layers": p, "pipeline": p, "microbatches": m, "data": 2}
    traffic = {"training": job | {"layer_compute": "10ms"}, "scale": 1e-7, "compute_scale": 1}
    summary = simulate(topology={"hosts": 8}, traffic=traffic).summary
    idle = 1 - m * each / summary["completion_us"]
    assert idle == pytest.approx((p - 1) / (m + p - 1), abs=0.001)


def test_a_step_ends_only_after_its_last_backward_pass(simulate):
    job = {"preset": "mixtral", "layers": 2, "pipeline": 2, "tokens": 1, "layer_compute": "1ms"}
    summary = simulate(topology={"hosts": 2}, traffic={"training": job, "repeat": 2}).summary
    assert summary["completion_us"] == pytest.approx(2 * 6000, rel=0.01)


def test_the_scheduler_pairs_up_flows_and_keeps_groups_of_any_item(write_scenario):
    pairs = [[900 * (to == rank + 4) for to in range(8)] for rank in range(8)]
    flows = {"pattern": "all-to-all", "matrix": pairs}
    job = {"training": {"preset": "mixtral", "layers": 1, "tensor": 3, "data": 2}, "scale": 1e-4}

    def nodes(*traffic):
        topology = {"hosts": 16, "gpus_per_node": 4}
        path = write_scenario(topology=topology, traffic=list(traffic), placement="topology-aware")
        return [host // 4 for host in Experiment(api.load_scenario(path)).job.hosts]

    assert nodes(flows)[:4] == nodes(flows)[4:]
    assert len(set(nodes(flows, job)[:3])) == len(set(nodes(flows, job)[3:6])) == 1


def placed(write_scenario, placement, topology, **degrees):
    traffic = {"training": {"preset": "mixtral", "layers": 4, **degrees}, "scale": 1e-4}
    path = write_scenario(topology=topology, traffic=traffic, placement=placement)
    experiment = Experiment(api.load_scenario(path))
    return [experiment.topology.position(host) for host in experiment.job.hosts]


@pytest.mark.parametrize(("placement", "whole"), [("packed", 2), ("topology-aware", 4)])
def test_the_scheduler_keeps_tensor_groups_inside_nodes(write_scenario, placement, whole):
    places = placed(write_scenario, placement, {"hosts": 16, "gpus_per_node": 4}, tensor=3, data=4)
    nodes = [{node for node, _, _ in places[first : first + 3]} for first in range(0, 12, 3)]
    assert Counter(map(len, nodes))[1] == whole


@pytest.mark.parametrize("cabling", ["top-of-rack", "rail-aligned"])
def test_the_scheduler_keeps_pipeline_neighbours_off_the_spines(write_scenario, cabling):
    topology = {"hosts": 32, "gpus_per_node": 4, "cabling": cabling}
    topology["hosts_per_leaf"] = 8 if cabling == "top-of-rack" else 2

    def far_neighbours(placement, tokens):
        degrees = {"tensor": 2, "data": 4, "pipeline": 4, "experts": 0, "tokens": tokens}
        places = placed(write_scenario, placement, topology, **degrees)
        pairs = zip(places, places[8:], strict=False)
        return sum(one[0] != other[0] and one[1] != other[1] for one, other in pairs)

    many = 2**18
    assert (far_neighbours("topology-aware", many), far_neighbours("packed", many)) == (0, 24)
    assert far_neighbours("random", many) > 0
    # With few tokens it is the gradients that must stay near.
    assert far_neighbours("topology-aware", 16) > 0


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"data": 2}, "give a 'preset', or the model's hidden_size, layers"),
        ({"preset": "mixtrall", "data": 2}, "did you mean 'mixtral'"),
        ({"preset": "mixtral", "data": 4, "expert": 3}, "'expert' must divide"),
        ({"preset": "mixtral", "pipeline": 8, "layers": 4}, "4 layers do not fill 8 stages"),
        ({"preset": "mixtral", "data": 16}, "needs 16 hosts.*traffic.fold=8"),
        ({"preset": "mixtral", "data": 8, "microbatches": 10**9}, "the limit is 5,000,000"),
    ],
)
def test_a_job_that_cannot_be_is_refused(write_scenario, training, message):
    with pytest.raises(api.SpraylabError, match=message):
        api.load_scenario(write_scenario(traffic={"training": training}))


def test_the_scheduler_does_not_trade_a_few_bytes_for_many_slow_messages():
    nodes = [host // 4 for host in Experiment(api.load_scenario("training")).job.hosts]
    # An expert group is two replicas of a tensor pair, and exchanges most often.
    assert all(len(set(nodes[first : first + 4])) == 1 for first in range(0, 32, 4))
