description: The paper's collectives on 64 ranks under random loss, at one size. Set traffic.size for others.
scenario: paper-64-ranks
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
    # With a timer as short as MRC's, which no real NIC has.
    RoCE, 1 QP: &roce
      {transport: roce, forwarding: ecmp, topology.planes: 1, topology.link_rate: 400Gbps, nic.timeout: 66us}
    RoCE, 16 QPs: {<<: *roce, nic.queue_pairs: 16}
    # NCCL asks a real NIC for 4.096 µs times 2^20.
    RoCE, 1 QP, real timeout: &real {<<: *roce, nic.timeout: 4.295s}
    RoCE, 16 QPs, real timeout: {<<: *real, nic.queue_pairs: 16}
seeds: 3
metrics: [phases.0.busbw_gbytes_s, packets.retransmitted]
