"""Where the bundled P4 program, plug-ins, topologies, traffic and scenarios are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent

# A wheel carries the folders inside the package; a checkout keeps them beside it.
ROOT = PACKAGE if (PACKAGE / "p4src").is_dir() else PACKAGE.parent

P4_SOURCE = ROOT / "p4src"
P4_JSON = P4_SOURCE / "compiled" / "spraylab.json"
P4_INFO = P4_SOURCE / "compiled" / "spraylab.p4info.txtpb"
P4_ECHO = P4_SOURCE / "probe" / "echo.json"
CONTROLLERS = ROOT / "controller"
SELECTORS = ROOT / "plugins" / "selectors"
CONGESTION = ROOT / "plugins" / "congestion"
LOSS_DETECTORS = ROOT / "plugins" / "loss_detectors"
# By the scenario key that names a plug-in.
PLUGINS = {
    "selector": SELECTORS,
    "congestion": CONGESTION,
    "loss_detector": LOSS_DETECTORS,
    "controller": CONTROLLERS,
}
P4_EXAMPLES = ROOT / "plugins" / "p4"
DISSECTOR = PACKAGE / "report" / "mrc.lua"
LABS = ROOT / "labs"
COSTS = ROOT / "costs"
SWEEPS = ROOT / "sweeps"
SCENARIOS = ROOT / "scenarios"
SCENARIO_SCHEMA = SCENARIOS / "scenario.schema.json"
TOPOLOGIES = ROOT / "topologies"
TRAFFIC = ROOT / "traffic"
