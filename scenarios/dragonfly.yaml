# yaml-language-server: $schema=scenario.schema.json
description: A dragonfly loses the only link between two of its groups, and its traffic goes round.
topology: dragonfly
placement: [h0, h4, h8, h12]
traffic: {pattern: permutation, size: 2MB, shift: 2}
faults:
  - {kind: link-down, target: g0r0-g1r0, at: 30us}
expect:
  faults.0.packets_unrepaired: 0
  packets.unaccounted: 0
