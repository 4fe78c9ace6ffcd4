"""One host: a rank that runs its share of the job, the memory that peers write to, and its NIC.

`spraylab.workload` compiles a job into a program for each host, and an engine moves frames between
hosts. This package is what lies between. Start with `host.Host`, the one class that an engine
drives; `plan` is what it is told, and `rank` turns its program into WRITEs. `live` runs the
programs that decide as they go.
"""
