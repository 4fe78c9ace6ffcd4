"""The fabric's shape and addresses. Nothing here moves a packet.

A fabric is several identical Clos networks, called planes, and each host has one port in each.
Start with `topology`, which works out nodes, links and paths by arithmetic. A plane may also be any
`graph`, which `cabling` puts together and `path_search` finds the ways through. `wiring` numbers
the ports of the links that a run builds, `addresses` turns a path into headers, `round_trips` times
it, and `names` reads names such as `p0l0-p0s1`.
"""
