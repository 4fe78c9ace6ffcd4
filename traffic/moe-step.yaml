# Three layers of captured MoE routing, each with a different busiest rank, then the gradient
# AllReduces of a recorded DDP step. That step ran on a CPU, so its compute gaps are left out.
- capture: granite-moe.json.gz
  layers: [1, 2, 3]
  tokens: 640
  token_placement: blocks
- capture: ddp-8-ranks
  compute_scale: 0
