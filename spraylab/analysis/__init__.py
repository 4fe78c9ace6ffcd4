"""From a run folder to its summary, the same for every engine."""
