topology:
  planes: 2
  hosts: 4
  hosts_per_leaf: 2
  spines: 4
  link_delay: ${delay}ns
traffic: {pattern: permutation, size: 2MB}
loss_detector: timer
faults:
  - kind: link-down
    target: h${host}-p0l0
    at: ${at}us
seed: ${seed}
