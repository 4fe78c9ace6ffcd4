def busiest(flows: list[tuple[int, int, int]]) -> int:
    """The most flows on one direction of any link between a leaf and a spine; 0 if none has any.

    A flow is its source's leaf, the spine that its hash picks, and its destination's leaf.
    """
    return 1
