# One training step of Mixtral 8x7B on 32 GPUs, cut down to 4 layers and a small share of its bytes.
training: {preset: mixtral, layers: 4, data: 4, tensor: 2, pipeline: 4, expert: 2, microbatches: 4}
scale: 0.001
