from collections import Counter


def busiest(flows: list[tuple[int, int, int]]) -> int:
    crossing = [flow for flow in flows if flow[0] != flow[2]]
    up = Counter(flow[:2] for flow in crossing)
    down = Counter(flow[1:] for flow in crossing)
    return max([0, *up.values(), *down.values()])
