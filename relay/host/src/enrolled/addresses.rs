//! Which addresses an enrolled target may have. A stranger picks its host, so it must not lead into the relay's own
//! networks. Nothing here does I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use ipnet::{IpNet, Ipv6Net};
use serde::Deserialize;

/// The only IPv6 range that IANA hands out for use on the internet. Loopback, unique local, link-local and multicast
/// addresses all lie outside it.
const GLOBAL_IPV6: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
/// A NAT64 gateway forwards these to the IPv4 address in their last 32 bits (RFC 6052).
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// The ranges of IPv4, and within [`GLOBAL_IPV6`], that are not hosts on the internet.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = [
        "0.0.0.0/8",        // This network; Linux dials 0.0.0.0 as loopback
        "10.0.0.0/8",       // Private
        "100.64.0.0/10",    // Carrier-grade NAT, and Tailscale
        "127.0.0.0/8",      // Loopback
        "168.63.129.16/32", // Azure's platform services, which answer only from inside
        "169.254.0.0/16",   // Link-local, and the metadata services of clouds
        "172.16.0.0/12",    // Private
        "192.0.0.0/24",     // Protocol assignments
        "192.0.2.0/24",     // Documentation
        "192.88.99.0/24",   // 6to4 relays
        "192.168.0.0/16",   // Private
        "198.18.0.0/15",    // Benchmarking
        "198.51.100.0/24",  // Documentation
        "203.0.113.0/24",   // Documentation
        "224.0.0.0/4",      // Multicast
        "240.0.0.0/4",      // Reserved, and broadcast
        "2001::/23",        // Protocol assignments, such as Teredo tunnels
        "2001:db8::/32",    // Documentation
        "2002::/16",        // 6to4 tunnels, which can lead to any IPv4 address
        "3fff::/20",        // Documentation
    ];
    ranges.iter().map(|range| range.parse().expect("each range is well formed")).collect()
});

/// Allows the globally routable addresses, and those in a list of networks. It is read from that list, in CIDR notation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct AddressRules {
    private_networks: Arc<[IpNet]>,
}

impl AddressRules {
    /// Whether an enrolled target may be dialled at `address`.
    pub fn allows(&self, address: IpAddr) -> bool {
        let address = unwrap_ipv4(address);
        is_global(address) || self.private_networks.iter().any(|network| network.contains(&address))
    }
}

impl TryFrom<Vec<String>> for AddressRules {
    type Error = String;

    fn try_from(networks: Vec<String>) -> Result<Self, String> {
        Ok(Self { private_networks: networks.iter().map(|text| parse_network(text)).collect::<Result<_, _>>()? })
    }
}

fn parse_network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let network = network.map_err(|_| format!("{text:?} is not a network such as \"10.0.0.0/8\" or \"fd00::/8\""))?;
    if network != network.trunc() {
        let (whole, single) = (network.trunc(), network.addr());
        return Err(format!(
            "{text:?} is ambiguous; write \"{whole}\" for the network, or \"{single}\" for one address"
        ));
    }
    Ok(network)
}

/// The IPv4 address that an IPv4-mapped or NAT64 address leads to, or else the address itself.
fn unwrap_ipv4(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if NAT64.contains(&address) => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        address => address.to_canonical(),
    }
}

fn is_global(address: IpAddr) -> bool {
    (address.is_ipv4() || IpNet::V6(GLOBAL_IPV6).contains(&address))
        && !RESERVED.iter().any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(networks: &[&str]) -> Result<AddressRules, String> {
        AddressRules::try_from(networks.iter().map(|text| text.to_string()).collect::<Vec<_>>())
    }

    /// `addresses` are separated by white space.
    fn assert_verdict(rules: &AddressRules, addresses: &str, allowed: bool) {
        for address in addresses.split_whitespace() {
            assert_eq!(rules.allows(address.parse().unwrap()), allowed, "{address}");
        }
    }

    const REFUSED_IPV4: &str = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.100.100.200 \
        100.127.255.255 127.0.0.1 127.255.255.255 168.63.129.16 169.254.0.0 169.254.169.254 172.16.0.0 172.31.255.255 \
        192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 \
        203.0.113.1 224.0.0.1 239.255.255.255 240.0.0.0 255.255.255.255";
    /// The neighbours of the refused ranges.
    const ALLOWED_IPV4: &str = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 \
        169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.3.0 192.167.255.255 192.169.0.0 \
        198.17.255.255 198.20.0.0 223.255.255.255";

    #[test]
    fn an_ipv4_address_has_the_same_verdict_in_every_form() {
        for (addresses, allowed) in [(REFUSED_IPV4, false), (ALLOWED_IPV4, true)] {
            for address in addresses.split_whitespace() {
                let forms = format!("{address} ::ffff:{address} 64:ff9b::{address}");
                assert_verdict(&AddressRules::default(), &forms, allowed);
            }
        }
    }

    #[test]
    fn only_global_unicast_ipv6_is_allowed() {
        let refused = ":: ::1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::a00:1 100::1 1fff::1 2001::1 2001:2::1 \
            2001:1ff::1 2001:db8::1 2002:a00:1::1 3fff::1 4000::1 5f00::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        assert_verdict(&AddressRules::default(), refused, false);
        assert_verdict(&AddressRules::default(), "2001:200::1 2001:db9::1 2003::1 2600::1 2a00::1", true);
    }

    #[test]
    fn a_listed_network_is_allowed_and_no_other() {
        let listed = rules(&["10.1.0.0/16", " fd00::/8 ", "192.168.0.7"]).unwrap();
        assert_verdict(&listed, "10.1.2.3 ::ffff:10.1.2.3 64:ff9b::10.1.2.3 fd12::1 192.168.0.7 11.0.0.0", true);
        assert_verdict(&listed, "10.2.0.0 fc00::1 192.168.0.8 127.0.0.1 169.254.169.254", false);
    }

    #[test]
    fn an_ipv6_network_is_no_way_to_private_ipv4() {
        assert_verdict(&rules(&["::/0"]).unwrap(), "::ffff:127.0.0.1 64:ff9b::169.254.169.254 10.0.0.1", false);
    }

    #[test]
    fn a_mistyped_network_is_explained() {
        assert!(rules(&["10.1.2.3/8"]).unwrap_err().contains("\"10.0.0.0/8\" for the network"));
        for text in ["", "10/8", "10.0.0.0/33", "intranet"] {
            assert!(rules(&[text]).unwrap_err().contains("is not a network"), "{text}");
        }
    }
}
