# yaml-language-server: $schema=scenario.schema.json
description: The paper's 64-way ring AllReduce at its smallest size. Every hop crosses a spine.
topology: {planes: 4, hosts: 64, hosts_per_leaf: 16, spines: 16}
placement: [
  h0, h16, h32, h48, h1, h17, h33, h49, h2, h18, h34, h50, h3, h19, h35, h51,
  h4, h20, h36, h52, h5, h21, h37, h53, h6, h22, h38, h54, h7, h23, h39, h55,
  h8, h24, h40, h56, h9, h25, h41, h57, h10, h26, h42, h58, h11, h27, h43, h59,
  h12, h28, h44, h60, h13, h29, h45, h61, h14, h30, h46, h62, h15, h31, h47, h63]
traffic: {pattern: all-reduce, size: 4MB}
faults:
  - {kind: link-loss, target: all, rate: 0.025%}
expect:
  bytes.delivered: 504MB
