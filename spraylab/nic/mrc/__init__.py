"""Multipath Reliable Connection (MRC): packets sprayed over many paths, and placed in any order.

Start with `queue_pair`, which hands each packet to one of its two halves. The `requester` takes
messages from a `send_queue`, tracks their packets on a `scoreboard` and is limited by `nscc`. The
`responder` places them, tracks them in `arrivals` and answers by `control` on a `reverse` path. A
`connection` holds all the queue pairs to one peer. Departures from the specification are noted at
each rule, and listed in docs/concepts/protocol.md.
"""
