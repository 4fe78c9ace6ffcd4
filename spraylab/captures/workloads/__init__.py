"""Reads the workloads of SimAI and AICB as a `Trace`.

They record no run: each is a program that many ranks follow, whose calls name only a kind of
group. `simai` and `aicb` parse the programs, and `parallelism` gives every rank its own groups.
"""
