"""Which addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

Reach = Literal["public", "private", "link-local"]

_CARRYING_IPV4 = (ip_network("64:ff9b::/96"), ip_network("::/96"), ip_network("::ffff:0:0/96"))
# Cloud metadata services that lie outside the link-local ranges.
_METADATA = (ip_address("fd00:ec2::254"), ip_address("100.100.100.200"), ip_address("168.63.129.16"))


def reach(addresses: list[str]) -> Reach:
    """The most guarded kind among the addresses of one host."""
    parsed = [_inner(ip_address(text.partition("%")[0])) for text in addresses]
    if any(address.is_link_local or address in _METADATA for address in parsed):
        return "link-local"
    return "public" if parsed and all(map(_public, parsed)) else "private"


def _public(address: IPv4Address | IPv6Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def _inner(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address can be a wrapper round an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in network for network in _CARRYING_IPV4):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or address
