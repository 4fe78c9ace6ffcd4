description: MRC's spraying against RoCE's ECMP collisions, on the same fabric.
scenario: paper-permutation
vary:
  policy:
    MRC:
    RoCE, 1 QP: &roce {transport: roce, forwarding: ecmp}
    RoCE, 1 QP, PFC only: {<<: *roce, congestion: line-rate}
    RoCE, 16 QPs: {<<: *roce, nic.queue_pairs: 16}
seeds: 10
metrics: [completion_us, flow_completion_us.p50, phases.0.over_bound]
