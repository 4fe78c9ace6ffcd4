# yaml-language-server: $schema=scenario.schema.json
description: A training step of four DeepSeek-V3 layers on 256 GPUs, at true message sizes.
# It takes about a quarter of an hour. Each group of experts spans two leaves, and so uses the spines.
topology: {planes: 4, hosts: 256, gpus_per_node: 8, cabling: rail-aligned, hosts_per_leaf: 4}
traffic:
  training:
    preset: deepseek-v3
    layers: 4
    dense_layers: 0
    data: 64
    expert: 64
    pipeline: 4
    deepep: true
    layer_compute: 14ms
  algorithm: nccl
expect:
  packets.through_spines: "> 0"
