description: Every bundled path selector under NSCC, on healthy, asymmetric and failing fabrics.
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
  selector: [single-path, flowlet, oblivious, health-aware, reps]
seeds: 10
metrics: [completion_us, flow_completion_us.p50, packets.retransmitted]
