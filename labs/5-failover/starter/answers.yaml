# The worst failover time, in µs.
link_us:
unannounced_us:
spine_us:
