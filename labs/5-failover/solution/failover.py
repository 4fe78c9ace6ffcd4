from collections import defaultdict

import polars as pl


def failover_us(packets: pl.DataFrame) -> float:
    data = packets.filter(kind="data").select(
        "event", "host", "peer", "psn", "ev", "timestamp", "time_us"
    )
    sent, arrived, placed = [], set(), {}
    for event, host, peer, psn, ev, stamp, time in data.iter_rows():
        if event == "sent":
            sent.append((host, peer, psn, ev, stamp, time))
        else:
            arrived.add((peer, host, psn, ev, stamp))
        if event == "placed":
            placed[peer, host, psn] = time
    losses = defaultdict(list)
    for *copy, time in sent:
        if tuple(copy) not in arrived and (repaired := placed[tuple(copy[:3])]) > time:
            losses[tuple(copy[:2])].append((time, repaired))
    return max(max(end for _, end in own) - min(own)[0] for own in losses.values())
