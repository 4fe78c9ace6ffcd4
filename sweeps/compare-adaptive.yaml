description: Paths chosen by the NIC against adaptive routing, on healthy, asymmetric and failing fabrics.
scenario: paper-permutation
set:
  traffic.size: 2MB
vary:
  fabric:
    healthy:
    asymmetric:
      topology.link_rates: {p0l0-p0s0: 25Gbps, p0l1-p0s1: 25Gbps}
    failing:
      faults: [{kind: switch-down, target: p0s0, at: 30us}]
      time_limit: 100ms
  policy:
    SRv6:
    SRv6, shorter-queue: {selector: shorter-queue}
    adaptive: {forwarding: adaptive}
    adaptive, 16 µs stale: {forwarding: adaptive, switch.staleness: 16us}
    adaptive, with a controller: {forwarding: adaptive, controller: reactive-ecmp}
seeds: 10
metrics: [completion_us, packets.trimmed, packets.lost]
