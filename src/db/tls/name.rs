//! Whether a certificate names a host, by libpq's rules. OpenSSL's own never find an address in the common name.

use std::net::IpAddr;

use openssl::nid::Nid;
use openssl::x509::X509Ref;

pub(super) fn is_for_host(certificate: &X509Ref, host: &str) -> bool {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let alternatives = certificate.subject_alt_names();
    let names: Vec<_> = alternatives.iter().flatten().filter_map(|name| name.dnsname()).collect();
    let addresses: Vec<_> = alternatives.iter().flatten().filter_map(|name| name.ipaddress()).collect();

    // The common name counts only where no alternative is of the host's kind.
    let has_alternative = if address.is_some() { !addresses.is_empty() } else { !names.is_empty() };
    let common_name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next().filter(|_| !has_alternative);
    let common_name = common_name.and_then(|entry| str::from_utf8(entry.data().as_slice()).ok());

    address.is_some_and(|address| addresses.contains(&address.as_slice()))
        || names.into_iter().chain(common_name).any(|pattern| matches(pattern, host))
}

/// A leading `*` stands for one label.
fn matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_wildcard_stands_for_exactly_the_first_label() {
        assert!(matches("*.example.org", "DB.Example.org") && matches("db.example.org", "DB.example.org"));
        for host in ["example.org", ".example.org", "a.db.example.org", "db.example.org.test"] {
            assert!(!matches("*.example.org", host), "{host}");
        }
        assert!(!matches("d*.example.org", "db.example.org") && !matches("*", "db") && !matches("*.", "db."));
    }
}
