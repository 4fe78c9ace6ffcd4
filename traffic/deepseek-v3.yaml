# One training step of DeepSeek-V3 on 32 GPUs, cut down to 4 MoE layers and a small share of its bytes.
training:
  {preset: deepseek-v3, layers: 4, dense_layers: 0, data: 8, pipeline: 4, expert: 8, microbatches: 4}
scale: 0.0002
