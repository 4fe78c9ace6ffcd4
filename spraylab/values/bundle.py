"""Where the bundled P4 program, plug-ins, topologies, traffic and scenarios are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent

# A wheel carries the folders inside the package; a checkout keeps them beside it.
ROOT = _PACKAGE if (_PACKAGE / "p4src").is_dir() else _PACKAGE.parent

P4_SOURCE = ROOT / "p4src"
P4_JSON = P4_SOURCE / "compiled" / "spraylab.json"
P4_INFO = P4_SOURCE / "compiled" / "spraylab.p4info.txtpb"
CONTROLLERS = ROOT / "controller"
SELECTORS = ROOT / "plugins" / "selectors"
CONGESTION = ROOT / "plugins" / "congestion"
SCENARIOS = ROOT / "scenarios"
TOPOLOGIES = ROOT / "topologies"
TRAFFIC = ROOT / "traffic"
