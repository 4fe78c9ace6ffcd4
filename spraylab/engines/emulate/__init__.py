"""Real packets over Mininet, on a wall clock that is slowed so that the machine can keep up.

The `launcher` starts `init` in a `sandbox` of private namespaces. There the `conductor` builds the
`network`, starts the `switches` and an `agent` process for each host, chooses the `dilation`, and
injects the faults. `link_ends` gives each link its delay, on BMv2 through a `relay`. Start at
`conductor`. `session` is the form of it that a person steers.
"""
