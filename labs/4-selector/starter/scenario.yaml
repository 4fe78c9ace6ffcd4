topology: {hosts: 4, hosts_per_leaf: 2, spines: 4}
traffic:
  pattern: permutation
  size: ${size}kB
selector: selector.py
faults:
  - kind: link-slow
    target: p0l0-p0s${spine}
    factor: 10
seed: ${seed}
