# Of the message's last packet.
last_psn:
last_plane:
last_spine:
# Bytes that a full frame adds to its payload.
usid_overhead:
srh_overhead:
