# yaml-language-server: $schema=scenario.schema.json
description: PyTorch trains a mixture of experts while a spine dies silently and a NIC link fails.
topology: four-planes
traffic: {launch: moe_training.py}
faults:
  - {kind: switch-down, target: p2s1, at: 300us}
  - {kind: link-down, target: h6-p1l1, at: 1ms}
expect:
  bytes.placed_twice: 0
  packets.unaccounted: 0
