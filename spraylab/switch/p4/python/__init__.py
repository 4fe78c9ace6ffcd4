"""The Python back end, for a machine with no C compiler: plain code, which is then trimmed."""
