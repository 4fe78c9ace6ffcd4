# yaml-language-server: $schema=scenario.schema.json
description: Fifteen hosts join an incast on h0, one every two milliseconds.
topology: one-plane
traffic:
  - {job: h1, hosts: [h1, h0], pattern: send, size: 120MB, start: 0ms}
  - {job: h2, hosts: [h2, h0], pattern: send, size: 120MB, start: 2ms}
  - {job: h3, hosts: [h3, h0], pattern: send, size: 120MB, start: 4ms}
  - {job: h4, hosts: [h4, h0], pattern: send, size: 120MB, start: 6ms}
  - {job: h5, hosts: [h5, h0], pattern: send, size: 120MB, start: 8ms}
  - {job: h6, hosts: [h6, h0], pattern: send, size: 120MB, start: 10ms}
  - {job: h7, hosts: [h7, h0], pattern: send, size: 120MB, start: 12ms}
  - {job: h8, hosts: [h8, h0], pattern: send, size: 120MB, start: 14ms}
  - {job: h9, hosts: [h9, h0], pattern: send, size: 120MB, start: 16ms}
  - {job: h10, hosts: [h10, h0], pattern: send, size: 120MB, start: 18ms}
  - {job: h11, hosts: [h11, h0], pattern: send, size: 120MB, start: 20ms}
  - {job: h12, hosts: [h12, h0], pattern: send, size: 120MB, start: 22ms}
  - {job: h13, hosts: [h13, h0], pattern: send, size: 120MB, start: 24ms}
  - {job: h14, hosts: [h14, h0], pattern: send, size: 120MB, start: 26ms}
  - {job: h15, hosts: [h15, h0], pattern: send, size: 120MB, start: 28ms}
expect:
  packets.lost: 0
  paths_marked_bad: 0
