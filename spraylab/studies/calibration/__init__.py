"""Fits the hosts' costs to nccl-tests output, for `spraylab calibrate`.

Start with `study.calibrate`. It replays each `benchmark` again and again, as `fit` asks.
"""
