description: UBEP's techniques, alone and together, against the bulk-synchronous dispatch.
scenario: dispatch
set:
  packet_log: false
vary:
  traffic.dispatch.barrier_cost: [3us, 0us]
  traffic.dispatch.batch: [8, 32, 128]
  technique:
    baseline: &none
      {traffic.dispatch.overlap: false, traffic.dispatch.flag: separate, traffic.dispatch.hop_aware: false}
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
