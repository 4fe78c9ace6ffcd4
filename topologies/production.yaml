# Eight planes of 100 Gb/s on radix-512 (51.2 Tb/s) switches: an 800 Gb/s NIC for 131,072 hosts.
planes: 8
hosts: 131072
hosts_per_leaf: 256
spines: 256
link_rate: 100Gbps
link_delay: 1us
