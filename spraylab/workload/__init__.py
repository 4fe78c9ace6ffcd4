"""What a job's ranks send to each other, and what each message waits for.

A scenario's traffic becomes a `job.Workload`: phases of calls and transfers (`work`) among ranks.
`collectives` breaks calls into transfers, `messages` says how each travels, and `layout` gives each
host its `program`, which the rank runner in `host` follows on any engine. Read them in that order.
Calls that run as NCCL's or DeepEP's do become `kernels` instead of transfers.

`training`, `nonuniform`, `moe` and `dispatch` build particular jobs, and `placement` and `experts`
choose where their parts run. Sizes are in bytes, and times in microseconds.
"""
