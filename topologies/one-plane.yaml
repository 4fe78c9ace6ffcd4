# Four racks of four hosts, on one non-blocking plane.
planes: 1
hosts: 16
hosts_per_leaf: 4
spines: 4
link_rate: 100Gbps
link_delay: 1us
