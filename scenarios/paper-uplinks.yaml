# yaml-language-server: $schema=scenario.schema.json
description: Three of a leaf's four uplinks fail one by one under a flow at full rate, and then return.
topology: {hosts: 2, hosts_per_leaf: 1, spines: 4, link_rate: 400Gbps}
traffic: {pattern: send, size: 110MB}
faults:
  - {kind: link-down, target: p0l0-p0s0, at: 200us, until: 1700us}
  - {kind: link-down, target: p0l0-p0s1, at: 500us, until: 1400us}
  - {kind: link-down, target: p0l0-p0s2, at: 800us, until: 1100us}
expect:
  packets.lost: "> 0"
  packets.unaccounted: 0
