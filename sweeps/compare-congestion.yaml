description: A real MoE model's wandering incast, under a window, receiver credit and telemetry.
scenario: moe
set:
  traffic: {capture: granite-moe.json.gz, token_placement: blocks}
  packet_log: false
vary:
  policy:
    NSCC:
    rccc: {congestion: rccc}
    rccc with NSCC: {congestion: {name: rccc, nscc: true}}
    csig: {congestion: csig}
seeds: 5
metrics: [completion_us, flow_completion_us.p99, packets.trimmed]
