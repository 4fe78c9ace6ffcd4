description: A victim beside a 7:1 incast, under MRC and under RoCE with two tunings of DCQCN.
scenario: paper-victim
vary:
  policy:
    MRC:
    RoCE, 1 QP: &roce {transport: roce, forwarding: ecmp}
    RoCE, 8 QPs: {<<: *roce, nic.queue_pairs: 8}
    RoCE, 1 QP, strict: &strict
      <<: *roce
      congestion: {name: dcqcn, alpha_period: 55us, increase_period: 55us}
    RoCE, 8 QPs, strict: {<<: *strict, nic.queue_pairs: 8}
    RoCE, 1 QP, PFC only: {<<: *roce, congestion: line-rate}
seeds: 10
metrics: [jobs.1.goodput_gbps, jobs.0.goodput_gbps, phases.0.fairness, pauses.count]
