# Hosts that take no time, so that a result shows the links alone.
launch: 0
step: 0
message: 0
post: 0
flush: 0
reduce_rate: 100Tbps
ll_rate: 100Tbps
scale_up_share: 1
