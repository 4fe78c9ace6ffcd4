# The conventional use of the same switches: one plane of 800 Gb/s at radix 64, in three tiers.
planes: 1
hosts: 65536
hosts_per_leaf: 32
leaves_per_pod: 32
spines: 32
cores: 1024
link_rate: 800Gbps
link_delay: 1us
