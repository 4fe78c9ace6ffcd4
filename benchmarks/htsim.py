"""Runs a case on `htsim_uec`, the Ultra Ethernet Consortium's packet simulator."""

import re
import resource
import subprocess
import tempfile
from pathlib import Path

from benchmarks.cases import LINK_DELAY_NS, LINK_GBPS, Case, Outcome
from spraylab.base.errors import SpraylabError
from spraylab.engines.processes import with_last_line

# htsim stops at this time even if flows are unfinished, and sooner once they all are.
_END_US = 1_000_000
# Its flags for each kind of congestion control.
NSCC = ("-sender_cc_only", "-sender_cc_algo", "nscc")
RCCC = ("-receiver_cc_only",)
BOTH = ("-receiver_cc", "-sender_cc", "-sender_cc_algo", "nscc")


def topology_file(case: Case) -> str:
    """The case's fabric, in htsim's `.topo` format."""
    links = f"Downlink_speed_Gbps {LINK_GBPS}\nDownlink_Latency_ns {LINK_DELAY_NS}\n"
    links += "Switch_Latency_ns 0\n"
    return (
        f"Nodes {case.hosts}\nTiers 2\nPodsize {case.hosts}\n\n"
        f"Tier 0\nRadix_Down {case.hosts_per_leaf}\nRadix_Up {case.hosts_per_leaf}\n{links}\n"
        f"Tier 1\nRadix_Down {case.hosts // case.hosts_per_leaf}\n{links}"
    )


def matrix_file(case: Case) -> str:
    """The case's flows, as an htsim connection matrix."""
    flows = [
        f"{source}->{destination} id {number} start 0 size {case.size}"
        for number, (source, destination) in enumerate(case.flows, 1)
    ]
    return "\n".join([f"Nodes {case.hosts}", f"Connections {len(flows)}", *flows, ""])


def parse_output(output: str, case: Case, cpu_seconds: float) -> Outcome:
    """A flow finishes when its sender has the last acknowledgement. Dots show progress."""
    finishes = dict(re.findall(r"^\.*Flow (\S+) .*?finished at (\S+)", output, re.MULTILINE))
    if len(finishes) != len(case.flows):
        raise SpraylabError(
            f"htsim finished {len(finishes)} of {len(case.flows)} flows in the {case}"
        )
    totals = re.search(r"^New: (\d+) ", output, re.MULTILINE)
    if totals is None:
        raise SpraylabError("htsim printed no packet totals; is it htsim_uec?")
    return Outcome(max(map(float, finishes.values())), int(totals[1]), cpu_seconds)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(binary: Path, case: Case, control: tuple[str, ...] = NSCC) -> Outcome:
    """Raises SpraylabError if htsim fails, or leaves a flow unfinished."""
    command = [str(binary), "-topo", "fabric.topo", "-tm", "flows.cm", "-nodes", str(case.hosts)]
    command += ["-linkspeed", str(LINK_GBPS * 1000), "-end", str(_END_US), *control]
    # It writes logs into its working folder.
    with tempfile.TemporaryDirectory(prefix="spraylab-bench-") as folder:
        Path(folder, "fabric.topo").write_text(topology_file(case))
        Path(folder, "flows.cm").write_text(matrix_file(case))
        before = _children_cpu_seconds()
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise SpraylabError(f"{binary} does not run: {error.strerror}") from None
        cpu_seconds = _children_cpu_seconds() - before
    if done.returncode:
        output = done.stderr or done.stdout
        raise SpraylabError(with_last_line(f"htsim exited with code {done.returncode}", output))
    return parse_output(done.stdout, case, cpu_seconds)
