# yaml-language-server: $schema=scenario.schema.json
description: One MoE layer of DeepSeek-V3 while it decodes on 256 GPUs, with UBEP's techniques.
topology: {hosts: 256, gpus_per_node: 8, link_rate: 400Gbps, cabling: rail-aligned}
traffic:
  pattern: moe
  batch: 8
  fp8_dispatch: true
  layer_compute: 400us
  model_layers: 58
  dispatch: {combine: true, overlap: true, flag: sentinel, hop_aware: true}
# The dispatch kernel pays for no launch, so DeepEP should not when it takes its place.
costs: {launch: 0}
expect:
  traffic.0.token_us: ">= 23200"
