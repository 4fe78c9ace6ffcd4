topology: {planes: 2, hosts: 4, hosts_per_leaf: 2, spines: 4, link_delay: 1us}
traffic: {pattern: permutation, size: 2MB}
faults: [{kind: switch-down, target: p0s1, at: 20us}]
loss_detector: timer
seed: ${seed}
# Only these two sections count. They start near the defaults.
nic:
  loss_delay: 42us
switch:
  buffer: 118kB
