"""The fleet that a study of lost GPUs assumes. `--help` shows these, so nothing is imported."""

FAILED = (0.0, 0.001, 0.002, 0.004, 0.008)
GPUS = 32_768
DOMAINS_PER_REPLICA = 8
SPARES = 90
# Finding the fault, starting again, and redoing the work since the last checkpoint.
RESTART_MINUTES = 10.0
RECONFIGURE_MINUTES = 0.0
# The NTP paper's mix: 78% of failures take four days to mend, and the rest three hours.
REPAIR_DAYS = 3.15
