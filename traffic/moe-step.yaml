# Three layers of captured MoE routing, each with a different busiest rank, then a ring AllReduce.
- capture: granite-moe.json.gz
  layers: [1, 2, 3]
  tokens: 640
- pattern: all-reduce
  size: 1MiB
