description: UBEP's techniques, alone and together, against the bulk-synchronous dispatch.
scenario: decode
set:
  packet_log: false
  topology.hosts: 64
  traffic.dispatch.combine: false
  traffic.model_layers: null
  expect: {}
seeds: 3
baseline: baseline
vary:
  traffic.batch: [8, 32, 128]
  technique:
    baseline: &none
      {traffic.dispatch.overlap: false, traffic.dispatch.flag: separate, traffic.dispatch.hop_aware: false}
    free barriers: {<<: *none, traffic.dispatch.barrier_cost: 0us}
    overlap: {<<: *none, traffic.dispatch.overlap: true}
    block flags: {<<: *none, traffic.dispatch.flag: block}
    sentinel: {<<: *none, traffic.dispatch.flag: sentinel}
    even loads: {<<: *none, traffic.dispatch.even_loads: true}
    hop-aware: {<<: *none, traffic.dispatch.hop_aware: true}
    all three:
metrics:
  - dispatch.latency_us.p50
  - dispatch.latency_us.p99
  - dispatch.issued_us
  - dispatch.counted_us
  - dispatch.offsets_us
  - dispatch.control_bytes
