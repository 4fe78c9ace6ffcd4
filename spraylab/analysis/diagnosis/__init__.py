"""Names the cause of a hang or a slowdown, from what the ranks' probes and the NICs recorded.

It knows only what an operator could, which `records` sets out, and never the injected faults.
Start at `verdict.diagnose` for a run, and at `captured.diagnose` for a real job's files.
"""
