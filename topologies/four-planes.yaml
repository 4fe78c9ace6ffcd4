# Eight hosts with a 400 Gb/s NIC each, split over four non-blocking planes.
planes: 4
hosts: 8
hosts_per_leaf: 4
spines: 4
link_rate: 100Gbps
link_delay: 1us
