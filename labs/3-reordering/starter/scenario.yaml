topology:
  hosts: 2
  hosts_per_leaf: 1
  spines: 4
  link_rates:
    p0l0-p0s${spine}: ${rate}Gbps
traffic: {pattern: send, size: 300kB}
transport: roce
forwarding: spray
nic: {start_psn: 0}
seed: ${seed}
