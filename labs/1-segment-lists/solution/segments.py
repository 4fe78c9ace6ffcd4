from ipaddress import IPv6Address

ROLES = {"1": "l", "2": "s", "3": "c"}


def hops(address: str) -> list[str]:
    _, locator, *usids = IPv6Address(address).exploded.split(":")
    plane = int(locator[2:], 16)
    return [
        (f"p{plane}{ROLES[usid[0]]}" if usid[0] in ROLES else "e") + str(int(usid[1:], 16))
        for usid in usids
        if usid != "0000"
    ]


def shift(address: str) -> str:
    groups = IPv6Address(address).exploded.split(":")
    return ":".join([*groups[:2], *groups[3:], "0"])
