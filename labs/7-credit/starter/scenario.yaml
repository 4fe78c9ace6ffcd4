topology: {hosts: 16, hosts_per_leaf: 4}
traffic:
  pattern: incast
  senders: ${senders}
  size: 600kB
switch:
  buffer: 120kB
seed: ${seed}
