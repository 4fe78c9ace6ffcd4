"""Other simulators' topology files, turned into the keys of a scenario's `topology`.

`reading` tells which kind a file is. `htsim` and `ns3` each read one.
"""
