description: Collectives under random loss, with 400 Gb/s a NIC as four planes for MRC and one for RoCE.
scenario: paper-collective
set:
  packet_log: false
vary:
  traffic.pattern: [all-reduce, all-to-all]
  # For a packet that crosses a spine, and so four links.
  loss:
    no loss: {faults: []}
    0.1% loss: {faults.rate: 0.025%}
    1% loss: {faults.rate: 0.25%}
  policy:
    MRC:
    MRC, timer: {loss_detector: timer}
    MRC, SLEEK: {loss_detector: sleek}
    # With a timer as short as MRC's, since every lost tail waits for it.
    RoCE, 1 QP: &roce
      {transport: roce, forwarding: ecmp, topology.planes: 1, topology.link_rate: 400Gbps, nic.timeout: 66us}
    RoCE, 16 QPs: {<<: *roce, nic.queue_pairs: 16}
seeds: 10
metrics: [phases.0.busbw_gbytes_s, packets.retransmitted]
