description: A captured MoE step, through a NIC link that fails and returns and a spine that dies.
topology: four-planes
traffic: moe-step
faults:
  - {kind: link-down, target: h2-p1l0, at: 20us, until: 150us}
  - {kind: switch-down, target: p2s1, at: 220us}
