# yaml-language-server: $schema=scenario.schema.json
description: AllReduces as NCCL runs them on two nodes of eight GPUs, from trees to rings.
topology: nodes
traffic: {pattern: all-reduce, algorithm: nccl, sizes: [1KiB, 1MiB, 32MiB], align: 1ms}
expect:
  packets.through_spines: 0
  phases.2.busbw_gbytes_s: ">= 200"
