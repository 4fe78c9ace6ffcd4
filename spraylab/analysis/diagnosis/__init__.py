"""Names the cause of a hang or a slowdown, from what the ranks' probes and the NICs recorded."""
