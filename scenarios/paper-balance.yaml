# yaml-language-server: $schema=scenario.schema.json
description: A flow has two paths. At 300 µs a second begins, which may use only one of them.
topology: {hosts: 4, hosts_per_leaf: 2, spines: 2}
traffic:
  - {job: first, hosts: [h0, h2], pattern: send, size: 16MB}
  - {job: second, hosts: [h1, h3], pattern: send, size: 8MB, start: 300us}
deny:
  - {target: p0s1, host: h1}
expect:
  packets.lost: 0
  paths_marked_bad: 0
