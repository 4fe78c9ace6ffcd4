description: UBEP's techniques and DeepEP's two modes, for one layer's dispatch and combine on 256 GPUs.
scenario: decode
set:
  packet_log: false
seeds: 3
vary:
  traffic.batch: [8, 64]
  kernel:
    baseline:
      {traffic.dispatch.overlap: false, traffic.dispatch.flag: separate, traffic.dispatch.hop_aware: false}
    UBEP:
    DeepEP low-latency: {traffic.dispatch: null, traffic.deepep: low-latency}
    DeepEP normal: {traffic.dispatch: null, traffic.deepep: normal}
baseline: baseline
metrics:
  - phases.0.replayed_us
  - phases.1.replayed_us
  - traffic.0.token_us
