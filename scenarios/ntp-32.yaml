# yaml-language-server: $schema=scenario.schema.json
description: Three of the NTP paper's 32-GPU domains, with bytes and compute both 25 times less.
topology:
  {planes: 8, hosts: 96, gpus_per_node: 32, cabling: rail-aligned, scale_up_rate: 7200Gbps}
traffic:
  ntp: {replicas: 3, degree: 32, reduced: 30, gradient: 120960MB, compute: 1.4s}
  algorithm: nccl
  scale: 0.04
expect:
  packets.through_spines: 0
