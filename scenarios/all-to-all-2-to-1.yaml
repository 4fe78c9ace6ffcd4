# yaml-language-server: $schema=scenario.schema.json
description: An AllToAll under leaves with half as many uplinks as downlinks.
# Compare with all-to-all-1-to-1.
topology: {hosts: 16, hosts_per_leaf: 4, oversubscription: "2:1"}
traffic: {pattern: all-to-all, size: 1MiB}
expect:
  packets.lost: 0
  # The seed decides who is trimmed, and that moves the end a long way.
  completion_us: {min: 130us, max: 300us}
