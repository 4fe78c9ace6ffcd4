description: A spine dies silently, under static SRv6 and under a controller that reroutes.
scenario: paper-permutation
set:
  traffic.size: 2MB
vary:
  policy:
    MRC, static SRv6:
    # The controller alone, under the same transport.
    MRC, oblivious, reactive in 200 µs: {controller: reactive-ecmp, selector: oblivious}
    # With MRC's short timer, and retries to outlast the wait, RoCE soon finds the new routes.
    RoCE, 4 QPs, reactive in 50 µs: &roce
      transport: roce
      controller: reactive-ecmp
      convergence: 50us
      nic: {queue_pairs: 4, timeout: 66us, linear_retries: 7, exponential_retries: 8}
    RoCE, 4 QPs, reactive in 200 µs: {<<: *roce, convergence: 200us}
    RoCE, 4 QPs, reactive in 1 ms: {<<: *roce, convergence: 1ms}
  spine:
    healthy:
    dead:
      faults: [{kind: switch-down, target: p0s0, at: 30us}]
seeds: 10
metrics: [completion_us, faults.0.failover_us]
