"""The network interface card (NIC), with MRC in `mrc` and the RoCE baseline in `roce`.

A NIC does no I/O and has no clock: frames and the time go in, frames and a deadline come out.
Times are picoseconds, except in `config` and wherever a plug-in sees them.
"""
