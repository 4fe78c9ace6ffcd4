"""Which kernel runs a call, and about how much it sends."""

from spraylab.workload import collectives
from spraylab.workload.kernels import tuning
from spraylab.workload.kernels.deepep_low_latency import LowLatency
from spraylab.workload.kernels.kernel import Kernel, Site
from spraylab.workload.kernels.pairs import Pairs
from spraylab.workload.kernels.rings import Rings
from spraylab.workload.kernels.trees import Trees
from spraylab.workload.work import Call

_PAIRWISE = ("all_to_all", "send", "gather", "scatter")
# Between the chunks of sends and the slices of rings, with the word that frees each.
_USUAL_MESSAGE = 2**18


def kernel_for(call: Call, site: Site, pxn: bool) -> Kernel:
    """DeepEP's if the call has tokens, and otherwise NCCL's."""
    if call.tokens and call.tokens.mode == "normal":
        # Imported here because it needs NumPy, which is slow to load.
        from spraylab.workload.kernels.deepep_normal import Normal

        return Normal(call, site, call.tokens)
    if call.tokens:
        return LowLatency(call, site, call.tokens)
    if call.kind in _PAIRWISE:
        return Pairs(call, site, call.tuning, pxn)
    choice = tuning.choose(call, site, call.tuning)
    return (Trees if choice.algorithm == "tree" else Rings)(call, site, choice)


def rough_messages(call: Call) -> int:
    """Without knowing where it runs, which decides the exact number."""
    fewest = collectives.message_count(call, "tree", collectives.UNCHUNKED)
    if call.tokens and call.tokens.mode == "low-latency":
        return fewest + call.tokens.copies
    return fewest + collectives.moved_bytes(call) // _USUAL_MESSAGE
