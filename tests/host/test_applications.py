"""What an application can do, and what it is told when it goes wrong."""

import asyncio
import re
from pathlib import Path

import polars as pl
import pytest

from spraylab import api
from spraylab.api import SpraylabError
from tests.engines.traces import digest
from tests.host.apps import logged, write_app

ECHO = """
if rank.number == 0:
    for _ in range(1, rank.ranks):
        message = await rank.receive()
        rank.send(message.source, size=self.size if hasattr(self, "size") else 1000)
else:
    await rank.sleep(rank.rng.uniform(0, 20))
    rank.send(0)
    rank.log("size", (await rank.receive(0)).size)
"""
SIZED = "def __init__(self, size: Bytes = 5): self.size = size"


def test_a_receive_chooses_by_source_and_tag(run_app):
    run = run_app(
        """
        if rank.number:
            for tag in (7, 8):
                rank.send(0, (rank.number, tag), tag=tag, size=5000 * rank.number)
            return
        await rank.sleep(50)
        assert await rank.receive(2, tag=8) == (2, 8, 10_000, (2, 8))
        assert (await rank.receive(tag=8)).value == (1, 8)
        assert (await rank.receive(2)).value == (2, 7)
        assert (await rank.receive()).value == (1, 7)
        assert await rank.receive(timeout=12.5) is None
        rank.send(0, "to itself")
        assert (await rank.receive(timeout=0)).value == "to itself"
        """,
        ranks=3,
    )
    assert run.summary["completion_us"] == 62.5
    assert run.summary["bytes"]["delivered"] == 30_000


def test_a_receive_that_timed_out_or_was_cancelled_takes_no_message(run_app):
    run = run_app(
        """
        if rank.number:
            await rank.sleep(20)
            return await rank.send(0, 42)
        assert await rank.receive(timeout=1) is None
        try:
            await asyncio.wait_for(rank.receive(), 1e-6)
        except asyncio.TimeoutError:
            rank.log("gave up", rank.now)
        rank.log("got", (await rank.receive(timeout=1e6)).value)
        """,
        ranks=2,
    )
    assert (logged(run, "gave up"), logged(run, "got")) == ([2], [42])
    assert run.summary["completion_us"] < 30


def test_a_receive_that_is_cancelled_too_late_gives_its_message_back(run_app):
    body = """
    async def consume():
        rank.log("lost", (await rank.receive()).value)
    consumer = rank.start(consume())
    await rank.sleep(1)
    rank.send(rank.number, 1), rank.send(rank.number, 2)
    consumer.cancel()
    rank.receive().cancel()
    for _ in range(2):
        rank.log("got", (await rank.receive()).value)
    """
    run = run_app(body, ranks=2)
    assert (logged(run, "lost"), logged(run, "got")) == ([], [1, 2, 1, 2])


def test_what_a_task_sends_as_it_is_cancelled_arrives(run_app):
    body = """
    async def idle():
        try:
            await rank.sleep(1000)
        finally:
            rank.send(1 - rank.number, size=100_000)
    rank.start(idle())
    await rank.sleep(1)
    """
    summary = run_app(body, ranks=2).summary
    assert summary["completed"]
    assert summary["bytes"]["delivered"] == 200_000


INCAST = """
with rank.phase("incast"):
    rank.number and rank.send(0, size=500_000)
await rank.sleep(500)
rank.send(0, "done")
"""


def test_a_phase_lasts_as_long_as_its_sends_and_owns_their_queue(run_app):
    whole, incast = run_app(INCAST).summary["phases"]
    assert 1 < incast["over_bound"] < 1.3
    assert (incast["hot_port"][-3:], incast["fan_in"]) == ("-h0", 7)
    assert incast["peak_queue"] > 100_000 > 100 * whole["peak_queue"]
    assert run_app(INCAST, time_limit="10us").summary["phases"][1]["end_us"] is None


def test_each_job_has_its_own_values_and_draws(simulate, tmp_path):
    body = 'rank.log("my.draw", rank.rng.random())\nrank.log("huge", 1e308)'
    app = {"app": write_app(tmp_path, body)}
    alone = simulate(traffic=app, expect={"values.my.draw.count": 8})
    beside = simulate(traffic=[app | {"job": "b"}, app])
    assert alone.summary["expectations"][0]["passed"]
    assert alone.summary["values"]["huge"]["mean"] == 1e308
    values = beside.summary["values"]
    assert values["main:my.draw"] == alone.summary["values"]["my.draw"] != values["b:my.draw"]
    assert "my.draw in " in api.write_report([alone, beside], tmp_path / "both.html").read_text()


def test_a_call_that_only_some_ranks_make_is_named(run_app):
    summary = run_app("rank.number or await rank.broadcast(8, 0)").summary
    assert summary["warnings"] == ["of its 8 ranks, only 0 ever called broadcast 1"]


def test_one_tag_keeps_its_order_though_a_short_message_overtakes(run_app):
    run = run_app(
        """
        if rank.number:
            rank.send(0, 1, size=2_000_000), rank.send(0, 2), rank.send(0, 3, tag=1)
        else:
            for _ in range(3):
                rank.log("order", (await rank.receive()).value)
        """,
        ranks=2,
        nic={"queue_pairs": 2},
    )
    assert run.table("flows").sort("delivered_us")["bytes"][-1] == 2_000_000
    assert logged(run, "order") == [3, 1, 2]


def test_tasks_overlap_and_those_left_over_are_cancelled(run_app):
    run = run_app(
        """
        async def tick():
            with rank.phase("ticking"):
                while True:
                    await asyncio.sleep(3e-6)
                    rank.log("tick", rank.now)
        rank.start(tick())
        await asyncio.gather(rank.compute(10), rank.compute(4))
        """,
        ranks=2,
    )
    assert logged(run, "tick") == [3, 3, 6, 6, 9, 9]
    assert run.summary["completion_us"] == 10


def test_phases_hold_their_sends_and_values_keep_their_digits(run_app):
    run = run_app(
        """
        for size in (1000, 3000):
            with rank.phase("<b>push</b>"):
                await rank.send(1 - rank.number, size=size)
                await rank.barrier()
        await rank.send(1 - rank.number, size=7)
        for value in (1e-9, float("nan"), 3e-9):
            rank.log("small", value)
        """,
        ranks=2,
        expect={"values.small.max": "< 0.001", "values.absent.max": "null", "phases.1.bytes": 2000},
    )
    phases = [(phase["name"], phase["bytes"]) for phase in run.summary["phases"]]
    assert phases[0][1] == 14
    assert phases[1:] == [
        ("<b>push</b> 1", 2000), ("<b>push</b> barrier 1", 0),
        ("<b>push</b> 2", 6000), ("<b>push</b> barrier 2", 0),
    ]  # fmt: skip
    small = run.summary["values"]["small"]
    assert (small["count"], small["min"], small["last"]) == (4, 1e-9, 3e-9)
    assert [check["passed"] for check in run.summary["expectations"]] == [True] * 3
    page = api.write_report(run).read_text()
    assert "Logged by the application: small" in page
    assert "<b>push</b>" not in page


def test_a_seed_repeats_and_each_rank_draws_its_own(simulate, tmp_path):
    app = write_app(tmp_path, ECHO)
    runs = [simulate(traffic={"app": app}, seed=seed) for seed in (1, 1, 2)]
    assert digest(runs[0]) == digest(runs[1]) != digest(runs[2])
    assert runs[0].table("flows").filter(destination=0)["posted_us"].n_unique() == 7


def test_it_runs_beside_other_jobs_and_between_other_items(simulate, tmp_path):
    app, ring = {"app": write_app(tmp_path, ECHO)}, {"pattern": "all-reduce", "size": "1MB"}
    run = simulate(
        traffic=[ring, app | {"repeat": 2}, ring, app | {"job": "b"}, ring | {"job": "c"}]
    )
    assert run.summary["completed"]
    assert len(logged(run, "size")) == 21
    assert run.summary["bytes"]["delivered"] == 3 * 14_000_000 + 21_000
    own = run.table("collectives").filter(rank=3).sort("phase")
    assert own["start_us"][1:4].to_list() == own["end_us"][:3].to_list()
    assert own["start_us"][4:].to_list() == [0, 0]


def test_it_can_be_run_from_inside_another_event_loop(run_app):
    async def notebook():
        run = run_app(ECHO)
        await asyncio.sleep(0)
        return run

    assert asyncio.run(notebook()).summary["completed"]


def test_parameters_are_swept_and_the_run_keeps_its_copy(write_scenario, tmp_path):
    app = Path(write_app(tmp_path, ECHO, SIZED))
    scenario = write_scenario(traffic={"app": app.name})
    grid = api.load_sweep(
        scenario, vary={"traffic.app.size": ["1kB", "3kB"]}, metrics=["values.size.p99"]
    )
    assert api.sweep(grid, tmp_path / "sweep", jobs=1).table("points")[
        "values.size.p99"
    ].to_list() == [1000, 3000]
    first = api.simulate(api.load_scenario(scenario, ["traffic.app.size=2kB"]), tmp_path / "first")
    app.write_text("gone")
    again = api.simulate(first.path / "scenario.yaml", tmp_path / "again")
    assert digest(again) == digest(first)
    assert again.summary["warnings"] == []
    [copy] = first.path.glob(f"plugins/*/{app.name}")
    copy.write_text(copy.read_text() + "# edited\n")
    assert "has changed since" in api.load_scenario(first.path / "scenario.yaml").warnings[0]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (
            "await rank.receive((rank.number + 1) % 3, tag=4)",
            r"in a receive with tag 4 at app_\d+.py:6, rank 0 waits for rank 1, rank 1 waits for "
            "rank 2, rank 2 waits for rank 0$",
        ),
        (
            "rank.number == 1 and await rank.receive(2)",
            "rank 2 has finished; .* rank 1 waits for rank 2$",
        ),
        (
            "rank.number == 1 and await asyncio.Event().wait()",
            r"rank 1 waits for one of its own tasks at app_\d+.py:6",
        ),
        (
            "await rank.all_reduce(8 + (rank.number == 2))",
            r"\(9 bytes, ring\), at \S+, rank 2 waits for rank 1",
        ),
    ],
)
def test_a_deadlock_says_who_waits_for_whom(body, said, run_app):
    summary = run_app(body, ranks=3).summary
    assert summary["stop_cause"] == "deadlock"
    assert re.search(said, summary["stopped"])


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ({"kind": "rank-absent"}, "not-entered"),
        ({"kind": "rank-mismatch"}, "inconsistent"),
        ({"kind": "rank-slow", "factor": 4}, "computation-slow"),
        ({"kind": "nic-stall"}, "hardware"),
    ],
)
def test_a_faulty_host_is_diagnosed(fault, verdict, run_app):
    body = "for _ in range(6):\n    await rank.compute(50)\n    await rank.all_reduce(80_000)"
    found = run_app(body, faults=[fault | {"target": "h5", "at": "10us"}]).summary["diagnosis"]
    assert (found["verdict"], found["ranks"]) == (verdict, [5])


def test_a_rank_that_comes_back_makes_the_calls_that_it_missed(run_app):
    run = run_app(ECHO, faults=[{"kind": "rank-absent", "target": "h2", "at": 0, "until": "300us"}])
    assert 300 < run.summary["completion_us"] < 320


@pytest.mark.parametrize("transport", ["mrc", "roce"])
def test_a_large_job_connects_as_it_goes(transport, run_app):
    body = "await rank.sleep(20)\nassert (await rank.all_reduce(np.ones(3000)))[-1] == 66"
    keys = {"transport": transport, "topology": {"hosts": 66, "hosts_per_leaf": 11, "planes": 2}}
    if transport == "mrc":
        keys["faults"] = [{"kind": "link-down", "target": "h1-p0l0", "at": "1us"}]
        keys["deny"] = [{"target": "p1s1", "at": "2us"}]
    run = run_app(body, item={"algorithm": "tree"}, **keys)
    assert run.summary["completed"]
    assert run.summary["packets"]["garbage"] == 0
    assert (
        run.table("links").filter(pl.col("port").str.starts_with("p1s1-"))["tx"].sum() == 0
        or transport == "roce"
    )
    assert len(run.table("events").filter(kind="peer_port_down")) < 10


def test_a_failed_connection_fails_the_job(run_app):
    fault = {"kind": "link-down", "target": "h1-p0l0", "at": "1us"}
    summary = run_app(ECHO, transport="roce", faults=[fault]).summary
    assert summary["stop_cause"] == "job-failed"
    assert "could not" in summary["jobs"][0]["failure"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("await rank.sleep(1)\n1 / (rank.number - 3)", ":7: rank 3 raised ZeroDivisionError"),
        (
            "async def f(): raise KeyError\nrank.start(f())\nawait rank.sleep(1e8)",
            ":6: rank 0 raised KeyError",
        ),
        ("task = rank.start(rank.sleep(1))\ntask.cancel()\nawait task", ":8: .*had been cancelled"),
        ("raise SystemExit", ":6: rank 0 raised SystemExit"),
        ("rank.send(8)", ":6: .*a rank is a whole number from 0 to 7, not 8"),
        ("rank.send(0, 'x' * 99, size=10)", ":6: .*takes 114 bytes, and its size is 10"),
        ("rank.send(0, size=2**32)", ":6: .*MRC's limit"),
        ("rank.send(0, tag=-1)", ":6: .*a tag is a whole number"),
        ("await rank.compute(-1)", ":6: .*a time is a number of microseconds"),
        ("rank.all_reduce([1, 2])", ":6: .*give a NumPy array"),
        ("rank.all_reduce(8, 'summ')", ":6: .*did you mean 'sum'"),
        ("rank.barrier([1, 2])", ":6: .*must have the caller"),
        ("rank.reduce_scatter(np.ones(9))", ":6: .*8 ranks cannot share"),
        ("rank.all_to_all([1, 2])", ":6: .*2 parts for 8 ranks"),
        ("while True: await asyncio.sleep(0)", ":5: Mine.run never lets time pass"),
    ],
)
def test_a_mistake_names_its_line(body, said, run_app):
    with pytest.raises(SpraylabError, match=rf"app_\d+.py{said}"):
        run_app(body)


def test_an_error_that_is_caught_ends_nothing(run_app):
    body = """
    async def fail():
        raise KeyError
    try:
        await rank.start(fail())
    except KeyError:
        rank.log("caught", 1)
    """
    assert len(logged(run_app(body), "caught")) == 8


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("traffic.app.sise=1", "did you mean 'size'"),
        ("traffic.app=nothing.py", "no file .*nothing.py.* kv_cache.py and parameter_server.py"),
        ("traffic.scale=2", "'scale' does not apply to app"),
        ("rail_forwarding=true", "cannot use rail_forwarding"),
        ("topology={hosts: 2048, hosts_per_leaf: 32}", "the limit is 1024"),
    ],
)
def test_a_scenario_that_cannot_run_is_refused(setting, said, write_scenario, tmp_path):
    path = write_scenario(traffic={"app": write_app(tmp_path, ECHO, SIZED)})
    with pytest.raises(SpraylabError, match=said):
        api.load_scenario(path, [setting])


def test_run_must_be_a_coroutine(write_scenario, tmp_path):
    app = Path(write_app(tmp_path, "pass"))
    app.write_text(app.read_text().replace("async def", "def"))
    with pytest.raises(SpraylabError, match="needs a method `async def run"):
        api.load_scenario(write_scenario(traffic={"app": str(app)}))


def test_the_kv_cache_has_a_longer_tail_on_a_lossy_fabric(tmp_path):
    def tail(name, faults):
        run = api.simulate(api.load_scenario("kv-cache", {"faults": faults}), tmp_path / name)
        return run.summary["values"]["transfer_us"]["p99"]

    assert tail("lossy", [{"kind": "link-loss", "target": "all", "rate": 0.02}]) > 1.3 * tail(
        "ok", []
    )


def test_the_parameter_server_goes_on_without_a_slow_worker(tmp_path):
    slow = {"faults": [{"kind": "rank-slow", "target": "h3", "at": 0, "factor": 20}]}
    values = api.simulate(api.load_scenario("parameter-server", slow), tmp_path / "run").summary[
        "values"
    ]
    assert values["gradients_missed"]["min"] == values["gradients_missed"]["max"] == 1
    assert values["loss"]["last"] < 0.02 * values["loss"]["max"]
