"""A plug-in's mistakes are named, with their file and line."""

import pytest

from spraylab import api

SMALL = {
    "topology": {"hosts": 4, "hosts_per_leaf": 2},
    "traffic": {"pattern": "permutation", "size": "400kB"},
}
KEYS = {
    "Selector": {"key": "selector"},
    "WindowController": {"key": "congestion"},
    "RateController": {"key": "congestion", "transport": "roce"},
    "LossDetector": {"key": "loss_detector"},
    "ControllerApp": {"key": "controller"},
}
ACKED = "def on_packets_acked(self, **_):\n    pass\n    "


@pytest.fixture
def run_class(simulate, tmp_path):
    """The class's body begins on line 3."""

    def run(base, body):
        text = f"from spraylab.plugin import *\nclass B({base}):\n  {body}\n"
        (tmp_path / "bad.py").write_text(text)
        keys = dict(KEYS[base])
        return simulate(**SMALL, **{keys.pop("key"): "bad.py"}, **keys)

    return run


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (
            "Selector",
            "def choose(self, plane): 0",
            r"3: .*write choose\(self, plane, now, resend_of",
        ),
        ("Selector", "def __init__(self): 0", r"3: .*write __init__\(self, paths\)"),
        ("Selector", "def choose(self, *_): return 'p'", "3: B.choose chose 'p'"),
        ("Selector", "import no_such_helper", "3: .*put its folder in PYTHONPATH"),
        ("Selector", "def __init__(s, p): pass\n  def choose(s, *_): s.paths", r"4: .*call super"),
        ("Selector", "on_ack = None", " on_ack is a hook, so it must be a method"),
        ("Selector", "async def on_ack(self, *_): 0", "3: on_ack would never run"),
        ("WindowController", "def on_packets_acked(self, size): 0", r"3: .*\(self, \*, size, rtt"),
        ("WindowController", ACKED + "self.window = None", "5: B set `window` to None"),
        ("WindowController", ACKED + "self.window = '8'", "5: B set `window` to '8'"),
        ("WindowController", ACKED + "self.window *= float('nan')", "5: B set `window` to nan"),
        ("WindowController", "def __init__(self, line): 0", "3: B.__init__ left `window` unset"),
        ("RateController", ACKED + "self.rate = None", "5: B set `rate` to None"),
        ("RateController", ACKED + "self.deadline = None", "5: B set `deadline` to None"),
        ("RateController", "def on_packet_sent(self): 0", r"3: .*write on_packet_sent\(self, \*"),
        ("Selector", "@staticmethod\n  def choose(plane): 0", r"3: .*write choose\(self, plane"),
        ("Selector", "@staticmethod\n  def on_acks(*_): 0", "3: on_acks would never be called"),
        ("Selector", "def on_acks(self): self.on_acks()", "3: .* did you mean on_ack"),
        ("Selector", "def on_acks(self): 0\n  def a(self): self.on_acks", "3: .* mean on_ack"),
        ("Selector", "on_acks = print", " on_acks would never be called"),
        (
            "WindowController",
            "window = property(lambda self: self.windw, lambda *_: 0)",
            "3: the plug-in raised AttributeError .*windw",
        ),
        (
            "RateController",
            "rate = property(lambda self: None + 1, lambda *_: 0)",
            "3: the plug-in raised TypeError",
        ),
        ("LossDetector", "def on_sack(self, sack): 0", r"3: .*write on_sack\(self, sack, now\)"),
        ("LossDetector", "def on_sent(self, *_):\n    self.deadline = None", "4: B set `deadline`"),
        ("LossDetector", "def on_sent(self, *_): self.flight.probe(None)", "3: the plug-in raised"),
        ("LossDetector", "def on_sent(s, *_): s.flight.declare_silent(None)", "3: .* takes a Path"),
        (
            "LossDetector",
            "def on_sack(s, sack, _): sack.shows_missing(None)",
            "3: the plug-in raised",
        ),
        ("LossDetector", "def __init__(s, f): f.probe(f.paths.active[0][0])", "3: .* too early"),
        ("LossDetector", "def on_sent(s, *_): s.flight.resend(7)", "3: the plug-in raised"),
        (
            "LossDetector",
            "def expire(self, now): 0\n  def on_sent(self, packet, now): self.deadline = now",
            "3: B.expire must move `deadline`",
        ),
        ("ControllerApp", "def entries(self): 0", r"3: .*write entries\(self, switch\)"),
        ("ControllerApp", "def entries(self, _): return 7", "3: B.entries gave 7"),
    ],
)
def test_a_broken_interface_is_an_error_at_its_line(run_class, base, body, message):
    with pytest.raises(api.SpraylabError, match=f"bad.py:{message}"):
        run_class(base, body)


def test_a_detector_that_gives_everything_up_fails_the_job(run_class):
    run = run_class("LossDetector", "def on_sent(s, packet, _): s.flight.declare_lost(packet)")
    assert run.summary["stopped"].endswith("retries exhausted")


@pytest.mark.parametrize("name", ["on_credit", "tick", "on_notified"])
def test_a_method_that_nothing_calls_gets_a_warning(run_class, name):
    [warning] = run_class("WindowController", f"def {name}(self): 0").summary["warnings"]
    assert f"bad.py:3: {name} is never called" in warning
    assert "on_packets_acked" in warning


@pytest.mark.parametrize(
    "body", ["def tick(self): super().tick()", "@classmethod\n  def tick(cls): 0"]
)
def test_so_does_one_that_only_calls_itself_or_belongs_to_the_class(run_class, body):
    [warning] = run_class("WindowController", body).summary["warnings"]
    assert "bad.py:3: tick is never called" in warning


@pytest.mark.parametrize(
    "body",
    [
        "_size = __import__('functools').wraps(len)(lambda self: 0)",
        "_size = lambda self: 0\n  _size.__module__ = None",
        ACKED + "self.on_packet_acked()\n  def on_packet_acked(self): 0",
    ],
)
def test_unusual_helpers_are_accepted(run_class, body):
    assert run_class("WindowController", body).summary["warnings"] == []


def test_an_inherited_hook_is_blamed_in_its_own_file(simulate, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    parent = f"from spraylab.plugin import *\nclass A(WindowController):\n  {ACKED}1 / 0\n"
    (tmp_path / "parent.py").write_text(parent)
    (tmp_path / "child.py").write_text("import parent\nclass B(parent.A): 0\n")
    with pytest.raises(api.SpraylabError, match=r"parent\.py:5: .*ZeroDivisionError"):
        simulate(**SMALL, congestion="child.py")


@pytest.mark.parametrize(("source", "warns"), [("random", True), ("self.paths.rng", False)])
def test_unseeded_draws_get_a_warning(run_class, source, warns):
    body = "def choose(self, plane, *_):\n    import random\n    "
    run = run_class("Selector", f"{body}return {source}.choice(self.paths.active[plane])")
    assert any("will not repeat" in warning for warning in run.summary["warnings"]) == warns


def test_helpers_and_hooks_get_none(run_class):
    body = ACKED + "self.on_credit()\n  def on_credit(self): 0\n  def _spare(self): 0"
    assert run_class("WindowController", body).summary["warnings"] == []


@pytest.mark.parametrize("window", ["0", "float('inf')", "__import__('numpy').float32(9000)"])
def test_any_number_is_a_window(run_class, window):
    assert run_class("WindowController", f"{ACKED}self.window = {window}").summary["completed"]
