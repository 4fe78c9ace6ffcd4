description: Every layer of a real MoE model's routing, under each congestion controller.
scenario: moe
set:
  traffic: {capture: granite-moe.json.gz, token_placement: blocks}
  packet_log: false
vary:
  policy:
    MRC, NSCC:
    MRC, AIMD: {congestion: aimd}
    MRC, NSCC, over ECMP: {forwarding: ecmp}
    RoCE, DCQCN: &roce
      {transport: roce, forwarding: ecmp, topology.planes: 1, topology.link_rate: 400Gbps}
    RoCE, DCQCN, 16 QPs: {<<: *roce, nic.queue_pairs: 16}
    RoCE, PFC only: {<<: *roce, congestion: line-rate}
seeds: 3
metrics: [completion_us, packets.trimmed, pauses.count]
