"""Reads the debug logs of NCCL and RCCL, and the output of their benchmarks, as a `Trace`.

Start with `debug_log`, which parses the lines. They name each communicator only by its address in
one process, so `communicators` then works out the job's ranks and groups.
`benchmark` reads nccl-tests, and `tuning` finds in either how NCCL ran each call.
"""
