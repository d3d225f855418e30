//! The hosts that `host`, `hostaddr` and `port` list.

use std::net::IpAddr;
use std::path::Path;

use crate::db::url::{UrlSettings, bad_value};
use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Host {
    /// A name, an address or a socket's folder. It is what certificates and the password file must match.
    pub name: String,
    /// Where to connect, in place of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    /// There is at least one.
    pub fn list(settings: &UrlSettings) -> Result<Vec<Self>> {
        let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| settings.list(name));
        let count = names.len().max(addresses.len()).max(1);
        if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err(Error::invalid("bad connection string: host and hostaddr must list as many items"));
        }
        if ports.len() > 1 && ports.len() != count {
            return Err(bad_value("port", "one number, or one for each host"));
        }
        let host = |index| {
            let [name, address, port] = [names.get(index), addresses.get(index), ports.get(index).or(ports.first())];
            let [name, address, port] = [name, address, port].map(|item| item.copied().filter(|it| !it.is_empty()));
            Ok(Self {
                name: name.or(address).unwrap_or_else(|| default_host()).into(),
                address: address.map(str::parse).transpose().map_err(|_| bad_value("hostaddr", "an IP address"))?,
                port: port.map_or(Ok(DEFAULT_PORT), parse_port)?,
            })
        };
        (0..count).map(host).collect()
    }

    /// The folder of its Unix socket, if it has one. A leading `@` means Linux's abstract namespace.
    pub fn socket_folder(&self) -> Option<String> {
        match self.name.strip_prefix('@') {
            _ if self.address.is_some() || cfg!(not(unix)) => None,
            Some(name) => Some(format!("\0{name}")),
            None => self.name.starts_with('/').then(|| self.name.clone()),
        }
    }

    pub fn name_in_passfile(&self) -> &str {
        if self.name == default_host() { "localhost" } else { &self.name }
    }

    /// This host at each of its addresses. A name that has none stays as it is, for the driver to say why.
    pub async fn resolve(&self) -> Vec<Self> {
        if self.address.is_none()
            && self.socket_folder().is_none()
            && let Ok(found) = tokio::net::lookup_host((self.name.as_str(), self.port)).await
        {
            return found.map(|socket| Self { address: Some(socket.ip()), ..self.clone() }).collect();
        }
        vec![self.clone()]
    }
}

fn parse_port(text: &str) -> Result<u16> {
    text.trim().parse().ok().filter(|port| *port > 0).ok_or_else(|| bad_value("port", "a number from 1 to 65535"))
}

/// libpq has this compiled in: Linux distributions choose the first folder, and other builds the second.
fn default_host() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    match cfg!(unix) {
        true if Path::new(PACKAGED).is_dir() => PACKAGED,
        true => "/tmp",
        false => "localhost",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Result<Vec<(String, Option<IpAddr>, u16)>> {
        let hosts = Host::list(&UrlSettings::read_with(text, |_| None)?)?;
        Ok(hosts.into_iter().map(|host| (host.name, host.address, host.port)).collect())
    }

    #[test]
    fn an_empty_item_is_the_default_and_one_port_serves_every_host() {
        let named = |name: &str, port| (name.to_owned(), None, port);
        assert_eq!(list("postgres:///db").unwrap(), [named(default_host(), 5432)]);
        assert_eq!(list("postgres://a:1,:2,b").unwrap(), [named("a", 1), named(default_host(), 2), named("b", 5432)]);
        assert_eq!(list("postgres://a,b?port=7").unwrap(), [named("a", 7), named("b", 7)]);
        assert_eq!(
            list("host=,b hostaddr=::1,").unwrap(),
            [("::1".into(), "::1".parse().ok(), 5432), named("b", 5432)]
        );
        for text in ["host=a,b hostaddr=::1", "host=a,b,c port=1,2", "port=0", "port=65536", "hostaddr=a"] {
            assert!(list(text).is_err(), "{text}");
        }
    }
}
