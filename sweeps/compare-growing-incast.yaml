description: An incast that grows to fifteen senders, under MRC and under three tunings of DCQCN.
scenario: paper-growing-incast
set:
  packet_log: false
  sample_interval: 20us
vary:
  policy:
    MRC:
    DCQCN: &roce {transport: roce, forwarding: ecmp}
    DCQCN, strict: &strict
      <<: *roce
      congestion: {name: dcqcn, alpha_period: 55us, increase_period: 55us}
    # It is marked sooner, and recovers more slowly still.
    DCQCN, strictest:
      <<: *roce
      congestion: {name: dcqcn, alpha_period: 55us, increase_period: 300us}
      switch: {ecn_min: 5kB, ecn_max: 200kB}
seeds: 3
metrics: [completion_us, pauses.count]
