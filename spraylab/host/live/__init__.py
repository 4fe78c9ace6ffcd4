"""Ranks that decide what to send as they go, and whose messages carry their own bytes.

A user's `application`, through `rank_api`, and a launched PyTorch process both call a rank's
`library`. That runs their coroutines on a `loop` in fabric time, carries out collectives in
`exchange`, and sends through the host's `mailbox`. `runner` joins them to the host's rank runner.
"""
