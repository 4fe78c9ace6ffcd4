# yaml-language-server: $schema=scenario.schema.json
description: As paper-uplinks, but each uplink has only a quarter of the NIC's rate.
topology:
  hosts: 2
  hosts_per_leaf: 1
  spines: 4
  link_rate: 400Gbps
  link_rates: {p0l0-p0s0: 100Gbps, p0l0-p0s1: 100Gbps, p0l0-p0s2: 100Gbps, p0l0-p0s3: 100Gbps}
traffic: {pattern: send, size: 80MB}
faults:
  - {kind: link-down, target: p0l0-p0s0, at: 200us, until: 1700us}
  - {kind: link-down, target: p0l0-p0s1, at: 500us, until: 1400us}
  - {kind: link-down, target: p0l0-p0s2, at: 800us, until: 1100us}
expect:
  packets.lost: "> 0"
  packets.unaccounted: 0
