import pytest

from spraylab import api
from spraylab.base import bundle
from spraylab.experiment.defaults import derive
from spraylab.formats import units

CLEAN = """\
topology:
  planes: 4
  hosts: 8
  hosts_per_leaf: 4
  link_rate: 100Gbps
  link_delay: 1us
traffic:
  pattern: all-to-all
  size: 2MB
faults:
  - {kind: link-down, target: h0-p1l0, at: 20us, until: 150us}
"""


@pytest.fixture
def load(tmp_path):
    def read(content, *settings):
        path = tmp_path / "s.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return api.load_scenario(path, settings)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("100Gbps", "100 Gb/s").replace("1us", "1 µs").replace("2MB", "2000 kB"),
        CLEAN.replace("1us", "1\xa0µs").encode("cp1252"),
        CLEAN.replace("hosts_per_leaf", "Hosts-per-leaf").replace("all-to-all", "all_to_all"),
        CLEAN.replace("hosts: 8", "hosts: 08").replace("150us", "0.15ms"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("planes", "plains", "s.yaml:2: topology.plains: unknown key; did you mean 'planes'?"),
        ("planes: 4", "planes: 0", "s.yaml:2: topology.planes: should be greater than or equal"),
        ("planes: 4", "planes: yes", "expected a number, not true"),
        (
            "planes: 4",
            "planes: 4\n  planes: 8",
            "s.yaml:3: topology.planes: this key is given twice",
        ),
        ("  hosts: 8\n", "", "topology.hosts: this key is required"),
        ("  hosts: 8", "\thosts: 8", "s.yaml:3: not valid YAML"),
        ("hosts: 8", "hosts:8", "s.yaml:3: put a space after the colon"),
        ("planes: 4", "planes:4", "s.yaml:2: put a space after the colon"),
        ("size: 2MB", "size:2MB", "s.yaml:9: put a space after the colon"),
        (CLEAN, "# Mine\ntopology:one-plane\nseed:2", "s.yaml:2: put a space after the colon"),
        ("1us", "1", "s.yaml:6: topology.link_delay: '1' is not a time such as"),
        ("1us", "1,5us", "has a comma"),
        ("100Gbps", "100GB/s", "rates are in bits"),
        ("2MB", "2Mb", "s.yaml:9: traffic[0].size: '2Mb' reads as bits"),
        ("2MB", "5GB", "less than or equal to 4294967295"),
        ("all-to-all", "alltoall", "did you mean 'all-to-all'?"),
        ("2MB", "2MB\n  senders: 3", "'senders' does not apply to all-to-all"),
        ("all-to-all", "incast\n  senders: 8", "room for 7 senders"),
        ("pattern: all-to-all\n  size: 2MB", "capture: nowhere.json", "nowhere.json"),
        (
            "pattern: all-to-all\n  size: 2MB",
            "{capture: granite-moe.json.gz, layers: [30]}",
            "no layer",
        ),
        (
            "h0-p1l0",
            "h0-p1l1",
            "s.yaml:11: faults[0].target: no link 'h0-p1l1'; in that plane h0 goes up to p1l0",
        ),
        ("h0-p1l0", "p0l0-p1s0", "no link"),
        ("h0-p1l0", "h9-p1l0", "hosts are h0 to h7"),
        ("150us", "10us", "'until' must be later"),
        ("link-down", "link-loss", "needs 'rate'. The share of frames"),
        ("faults:", "switch: {buffer: 1kB}\nfaults:", "at least one frame"),
        ("faults:", "nic: {loss_delay: 9us, timeout: 8us}\nfaults:", "would always act first"),
        ("1us", "100s", "set switch.buffer"),
        ("hosts: 8", "hosts: 8\n  spines: 0", "need at least one spine"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_key(load, old, new, message):
    with pytest.raises(api.SpraylabError) as caught:
        load(CLEAN.replace(old, new))
    assert message in str(caught.value)


ALIAS_BOMB = "a: &a [1, 1]\n" + "".join(
    f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '*a'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("- a\n", "a set of keys"),
        (b"\x1f\x8b\x08\x00\x81", "not a YAML text"),
        ("a: &a [*a]", "nested too deeply"),
        ("[" * 5000, "not a YAML text"),
        (ALIAS_BOMB, "too many values"),
    ],
    ids=range(6),
)
def test_what_is_no_scenario_is_refused(load, content, message):
    with pytest.raises(api.SpraylabError, match=message):
        load(content)


def test_settings_reach_into_named_files_and_lists(load):
    settings = ["topology.planes=8", "traffic.1.chunk=1MB", "faults[0].at=5us", "nic.nscc.eta=0"]
    scenario = api.load_scenario("default", settings)
    assert (scenario.topology.planes, scenario.traffic[1].chunk) == (8, 10**6)
    assert (scenario.faults[0].at, scenario.nic.nscc.eta) == (5, 0)
    assert load(CLEAN, "traffic.size=1KiB", "faults=[]").traffic[0].size == 1024
    assert len(load(CLEAN, "traffic=moe-step").traffic) == 2


@pytest.mark.parametrize("setting", ["seed", "seed=x", "traffic.size=1", "seed.x=1", "nic.mut=1"])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(api.SpraylabError, match=f"--set {setting}"):
        api.load_scenario("default", [setting])


def test_paths_are_relative_to_the_file_that_names_them(load, tmp_path):
    folder = tmp_path / "my traffic"
    folder.mkdir()
    (folder / "mine.gz").write_bytes((bundle.TRAFFIC / "granite-moe.json.gz").read_bytes())
    (folder / "t.yaml").write_text("capture: mine.gz")
    scenario = load("topology: four-planes\ntraffic: my traffic/t.yaml")
    assert scenario.traffic[0].capture == str(folder / "mine.gz")


def test_defaults_follow_from_the_fabric(load):
    settings = derive(load(CLEAN))
    rtt = 4 * (2 + (4238 + 154) / 12_500)
    assert settings.nic.base_rtt == pytest.approx(rtt)
    assert settings.queues.buffer == round(rtt * 12_500)
    assert settings.nic.loss_delay == pytest.approx(4.5 * rtt, abs=0.01)
    assert settings.nic.timeout == 1.024 * 64


@pytest.mark.parametrize(
    ("text", "size"), [("2MB", 2_000_000), ("1.5 MiB", 1_572_864), ("4096", 4096), ("1e3", 1000)]
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


@pytest.mark.parametrize("settings", ["topology.planes=2", {"topology.planes": 2}])
def test_settings_need_not_be_a_list(settings):
    assert api.load_scenario("permutation", settings).topology.planes == 2
    assert api.describe_topology("four-planes", settings).planes == 2


def test_a_key_in_the_wrong_section_is_sent_to_the_right_one():
    with pytest.raises(api.SpraylabError, match=r"did you mean 'traffic\.hidden_size'"):
        api.load_scenario("moe", "hidden_size=64")


def test_a_run_given_as_a_scenario_points_to_its_own(default_simulation):
    with pytest.raises(api.SpraylabError, match=r"is a run, .*scenario\.yaml"):
        api.simulate(default_simulation.path)


def test_roce_cannot_be_trimmed():
    with pytest.raises(api.SpraylabError, match="trimming needs transport: mrc"):
        api.load_scenario("roce", ["switch.pfc=false", "switch.trimming=true"])


def test_a_fabric_with_almost_no_delay_stores_a_scenario_that_loads(simulate):
    fabric = {"hosts": 2, "link_delay": "0us", "link_rate": "3200Gbps"}
    run = simulate("nic.mtu=256", "traffic.size=10kB", topology=fabric)
    assert run.summary["completed"]
    assert api.load_scenario(run.path / "scenario.yaml").sample_interval == 0.01


def test_a_unit_is_refused_where_the_format_fixes_its_own(tmp_path):
    (tmp_path / "a.cm").write_text("Nodes 2\nConnections 1\n0->1 start 0 size 1000\n")
    with pytest.raises(api.SpraylabError, match="'size_unit' does not apply"):
        api.load_scenario(tmp_path / "a.cm", "traffic.size_unit=MB")


def test_poisson_flows_can_shrink_and_keep_their_times(simulate):
    def last_start(**keys):
        traffic = {"pattern": "poisson", "load": 0.2, "duration": "40us", "size": "50kB", **keys}
        return simulate(traffic=traffic).table("flows")["posted_us"].max()

    assert last_start(scale=0.1, compute_scale=1) == pytest.approx(10 * last_start(scale=0.1))


def test_a_training_job_that_is_too_large_is_refused_before_it_is_built(
    write_scenario, monkeypatch
):
    monkeypatch.delattr("spraylab.workload.training._StepBuilder")
    degrees = {"data": 128, "pipeline": 16, "expert": 64, "microbatches": 120}
    path = write_scenario(
        topology={"hosts": 2048, "hosts_per_leaf": 32},
        traffic={"training": {"preset": "deepseek-v3", **degrees}},
    )
    with pytest.raises(api.SpraylabError, match="messages, and the limit is 100,000,000"):
        api.load_scenario(path)
