"""`packet_log: auto`, which condenses a large run's packet log as it reaches the spool.

`auto` decides when, `condenser` which rows to keep, and `tallies` says what replaces the others.
This is instrumentation. It knows of the faults, and nothing of it reaches a NIC or a rank.
"""
