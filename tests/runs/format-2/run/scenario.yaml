description: A partial packet log and widened samples, stored with both limits lowered
topology:
  planes: 2
  hosts: 4
  hosts_per_leaf: 2
  spines: 2
  link_rate: 100Gbps
  link_delay: 1us
  link_rates: {}
  gpus_per_node: 1
  cabling: top-of-rack
  scale_up_rate: 3600Gbps
  scale_up_latency: 1us
traffic:
- pattern: all-to-all
  size: 2000000
  start: 0us
  repeat: 1
  compute: 0us
placement: packed
rail_forwarding: false
transport: mrc
selector: health-aware
congestion: nscc
controller: static-srv6
forwarding: srv6
convergence: 200us
srv6: usid
faults:
- target: p0s1
  at: 10us
  until: 30us
  kind: switch-down
  one_way: false
deny: []
expect: {}
switch:
  buffer: 117568
  ecn_min: 23514
  ecn_max: 94054
  ecn_probability: 1.0
  last_hop_ecn: false
  trimming: true
  pfc: false
  flowlet_gap: 4.703us
nic:
  mtu: 4096
  paths: 128
  udp_port: 4791
  mpr: 32
  max_immediates: 32
  sack_bytes: 16384
  sack_delay: 4.703us
  loss_delay: 42.325us
  timeout: 65.536us
  linear_retries: 4
  exponential_retries: 3
  probe_interval: 37.622us
  queue_pairs: 1
  cnp_interval: 4us
  port_status: true
  carrier_delay: 1us
  nscc:
    target_delay: 7.054us
    max_window: 1.5
    gamma: 0.8
    max_decrease: 0.5
    fair_increase: 5
    eta: 0.15
    fast_increase: 0.25
    quick_adapt_gate: 3
seed: 1
sample_interval: 2.351us
widen_samples: true
packet_log: auto
pcap: false
pcap_links: []
pcap_snap: 65535
