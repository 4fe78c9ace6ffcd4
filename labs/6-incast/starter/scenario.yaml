topology: {hosts: 8, hosts_per_leaf: 4}
traffic:
  pattern: incast
  senders: ${senders}
  size: 1.5MB
switch:
  buffer: 120kB
seed: ${seed}
