//! Where deliveries may go.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Name, Resolve, Resolving};

use crate::error::{Error, Result};

const MAX_URL_BYTES: usize = 2048;

/// What a process allows beyond HTTPS to public addresses. By default, nothing.
///
/// It is never stored, so no row in the database can widen it.
///
/// ```
/// # use graph_once::webhook::Allow;
/// let inside_our_network = Allow::default().private(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allow {
    /// `http://` URLs, whose deliveries anybody on the way can read.
    pub http: bool,
    /// `127.0.0.0/8` and `::1`.
    pub loopback: bool,
    /// `10.0.0.0/8`, `172.16.0.0/12`, `192.168.0.0/16`, `100.64.0.0/10`, `fc00::/7` and the like.
    pub private: bool,
    /// `169.254.0.0/16`, `fe80::/10` and the addresses of clouds' metadata services.
    pub link_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    Public,
    Loopback,
    Private,
    LinkLocal,
    /// No receiver's address, so never allowed.
    Reserved,
}

fn class_of_v4(address: Ipv4Addr) -> Class {
    match address.octets() {
        [127, ..] => Class::Loopback,
        [169, 254, ..] | [168, 63, 129, 16] | [100, 100, 100, 200] => Class::LinkLocal,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] => Class::Private,
        [0 | 224.., ..] | [192, 0, 0 | 2, _] | [192, 88, 99, _] | [198, 51, 100, _] | [203, 0, 113, _] => {
            Class::Reserved
        }
        _ => Class::Public,
    }
}

fn class_of_v6(address: Ipv6Addr) -> Class {
    let carried = |high: u16, low: u16| class_of_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Class::Loopback,
        // Mapped, NAT64 and 6to4 addresses reach the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            carried(high, low)
        }
        [0xfe80..=0xfebf, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => Class::LinkLocal,
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Class::Private,
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => Class::Reserved,
        [0x2000..=0x3fff, ..] => Class::Public,
        _ => Class::Reserved,
    }
}

fn class_of(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(address) => class_of_v4(address),
        IpAddr::V6(address) => class_of_v6(address),
    }
}

impl Allow {
    /// Plain HTTP to this machine, for tests and examples.
    pub const LOCAL: Self = Self { http: true, loopback: true, private: false, link_local: false };

    /// Turns [`http`](field@Self::http) on or off.
    #[must_use]
    pub const fn http(self, is_on: bool) -> Self {
        Self { http: is_on, ..self }
    }

    /// Turns [`loopback`](field@Self::loopback) on or off.
    #[must_use]
    pub const fn loopback(self, is_on: bool) -> Self {
        Self { loopback: is_on, ..self }
    }

    /// Turns [`private`](field@Self::private) on or off.
    #[must_use]
    pub const fn private(self, is_on: bool) -> Self {
        Self { private: is_on, ..self }
    }

    /// Turns [`link_local`](field@Self::link_local) on or off.
    #[must_use]
    pub const fn link_local(self, is_on: bool) -> Self {
        Self { link_local: is_on, ..self }
    }

    fn check_address(self, address: IpAddr) -> Result<()> {
        let refusal = match class_of(address) {
            Class::Loopback if !self.loopback => "a loopback address: allow `loopback` if that is meant",
            Class::Private if !self.private => "a private address: allow `private` if that is meant",
            Class::LinkLocal if !self.link_local => "a link-local address: allow `link_local` if that is meant",
            Class::Reserved => "a reserved address: use the receiver's own",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("the endpoint is at {refusal}")))
    }

    /// Checks all that can be without a lookup. Errors leave the URL out, since it may hold a token.
    pub(super) fn check_url(self, text: &str) -> Result<Url> {
        if text.len() > MAX_URL_BYTES {
            return Err(Error::invalid("an endpoint's URL is past the limit of 2,048 bytes"));
        }
        let url =
            Url::parse(text).map_err(|error| Error::invalid(format!("the endpoint's URL is not one: {error}")))?;
        match url.scheme() {
            "https" => {}
            "http" if self.http => {}
            _ => return Err(Error::invalid("an endpoint's URL must begin with https://, unless `http` is allowed")),
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::invalid("an endpoint's URL may hold no user or password: the signature identifies us"));
        }
        // The parser has put every spelling of an address into its usual form. No resolver sees these.
        if let Ok(address) = url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
            self.check_address(address)?;
        }
        Ok(url)
    }

    /// Like `check_url`, and also checks what its host resolves to now.
    pub(super) async fn check_resolved(self, text: &str) -> Result<Url> {
        let url = self.check_url(text)?;
        if let Some(host) = url.domain() {
            self.look_up(host).await?;
        }
        Ok(url)
    }

    async fn look_up(self, host: &str) -> Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((host, 0)).await;
        let found = found.map_err(|error| Error::invalid(format!("the endpoint's host does not resolve: {error}")))?;
        found.map(|address| self.check_address(address.ip()).map(|()| address)).collect()
    }
}

/// The client dials only what this gives it, so a name cannot change its address after the check.
pub(super) struct Resolver(pub Allow);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let allow = self.0;
        Box::pin(async move { Ok(Box::new(allow.look_up(name.as_str()).await?.into_iter()) as _) })
    }
}

/// These only parse and compare. Nothing is looked up or dialled.
#[cfg(test)]
mod tests {
    use super::*;

    const CLASSES: [(Class, &str); 5] = [
        (
            Class::Public,
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
                         169.253.0.1 192.169.0.0 223.255.255.255 2600::1 2001:200::1 ::ffff:1.0.0.1 64:ff9b::1.0.0.1",
        ),
        (Class::Loopback, "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        (
            Class::Private,
            "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255 198.19.0.1 \
                          fc00:: fdff::1 fec0::1 ::ffff:10.0.0.1 2002:c0a8:101::1",
        ),
        (Class::LinkLocal, "169.254.0.0 169.254.255.255 168.63.129.16 fe80::1 febf::1 fd00:ec2::1 ::ffff:169.254.0.1"),
        (
            Class::Reserved,
            "0.0.0.0 0.1.2.3 224.0.0.1 240.0.0.1 255.255.255.255 192.0.0.1 192.0.2.1 203.0.113.1 \
                           :: ::127.0.0.1 ff02::1 2001::1 2001:db8::1 64:ff9b:1::1 100::1 ::ffff:0.0.0.0",
        ),
    ];

    #[test]
    fn each_allowance_admits_its_own_class_and_no_other() {
        let none = Allow::default();
        let allowances = [
            (none, Class::Public),
            (Allow { loopback: true, ..none }, Class::Loopback),
            (Allow { private: true, ..none }, Class::Private),
            (Allow { link_local: true, ..none }, Class::LinkLocal),
        ];
        for (class, addresses) in CLASSES {
            for address in addresses.split_whitespace() {
                assert_eq!(class_of(address.parse().unwrap()), class, "{address}");
                let host = if address.contains(':') { format!("[{address}]") } else { address.into() };
                for (allow, admitted) in allowances {
                    let is_allowed = allow.check_url(&format!("https://{host}/")).is_ok();
                    assert_eq!(is_allowed, class == Class::Public || class == admitted, "{address} with {allow:?}");
                }
            }
        }
    }

    #[test]
    fn other_spellings_of_loopback_are_loopback() {
        for host in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "%31%32%37.0.0.1", "①②⑦.0.0.1"]
        {
            let error = Allow::default().check_url(&format!("https://{host}:8443/hook")).unwrap_err();
            assert!(error.to_string().contains("loopback"), "{host}: {error}");
        }
    }

    #[test]
    fn only_https_without_credentials_passes_and_no_error_shows_the_url() {
        assert!(Allow::default().check_url("https://example.org/hook?token=hush").is_ok());
        let long = format!("https://example.org/{}", "hush".repeat(512));
        for url in ["http://example.org/hush", "file:///hush", "https://a:hush@example.org", "hush", "https://", &long]
        {
            assert!(!Allow::default().check_url(url).unwrap_err().to_string().contains("hush"));
        }
        assert!(Allow::LOCAL.check_url("ftp://127.0.0.1/").is_err());
    }
}
