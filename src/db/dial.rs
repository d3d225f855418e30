//! Opens connections, to whichever of the URL's hosts answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio_postgres::config::{Host, LoadBalanceHosts, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{CancelToken, Client, Config, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// The driver's own time limit covers only the socket, so one frozen host would hide all that follow it.
#[derive(Clone)]
pub(super) struct Dialer {
    hosts: Arc<[Config]>,
    first_to_try: Arc<AtomicUsize>,
    tls: MakeRustlsConnect,
}

impl Dialer {
    pub fn new(url: &str) -> crate::Result<Self> {
        let (config, tls) = &super::url::parse(url)?;
        let tls = tls.connector()?;
        let count = config.get_hosts().len().max(config.get_hostaddrs().len());
        let hosts = if count > 1 {
            (0..count).map(|index| only_host(config, index)).collect()
        } else {
            [config.clone()].into()
        };
        let first =
            if config.get_load_balance_hosts() == LoadBalanceHosts::Random { fastrand::usize(..count) } else { 0 };
        Ok(Self { hosts, first_to_try: Arc::new(first.into()), tls })
    }

    /// Whether it passes over a host that takes no writes.
    pub fn seeks_writable_host(&self) -> bool {
        self.hosts[0].get_target_session_attrs() == TargetSessionAttrs::ReadWrite
    }

    /// Goes on while no host answers at all, so the caller must bound it.
    pub async fn dial(&self) -> Result<(Client, Connection), Error> {
        loop {
            let (first, mut refusal) = (self.first_to_try.load(Relaxed), None);
            for index in (first..self.hosts.len()).chain(0..first) {
                let host = &self.hosts[index];
                // Moved on beforehand, in case the caller's wait ends while this host is silent.
                self.first_to_try.store((index + 1) % self.hosts.len(), Relaxed);
                let limit = host.get_connect_timeout().filter(|_| self.hosts.len() > 1).unwrap_or(&Duration::MAX);
                match tokio::time::timeout(*limit, host.connect(self.tls.clone())).await {
                    Ok(Ok(opened)) => {
                        self.first_to_try.store(index, Relaxed);
                        return Ok(opened);
                    }
                    Ok(Err(error)) => refusal = Some(error),
                    Err(_) => {}
                }
            }
            if let Some(error) = refusal {
                return Err(error);
            }
        }
    }
}

/// Asks the server to cancel what a connection is running. `dialer` is `None` for one from the caller's own pool.
pub(super) async fn cancel(dialer: Option<&Dialer>, token: &CancelToken) -> crate::Result<()> {
    let tls = dialer.map_or_else(|| super::tls::TlsSettings::default().connector(), |dialer| Ok(dialer.tls.clone()))?;
    Ok(token.cancel_query(tls).await?)
}

/// `all` with only its `index`th host. The driver has no way to take hosts out.
fn only_host(all: &Config, index: usize) -> Config {
    let mut one = Config::new();
    match all.get_hosts().get(index) {
        Some(Host::Tcp(name)) => _ = one.host(name),
        #[cfg(unix)]
        Some(Host::Unix(path)) => _ = one.host_path(path),
        None => {}
    }
    macro_rules! copy {
        ($($set:ident($value:expr))*) => {$(
            if let Some(value) = $value {
                one.$set(value);
            }
        )*};
    }
    copy! {
        hostaddr(all.get_hostaddrs().get(index).copied())
        port(all.get_ports().get(index).or(all.get_ports().first()).copied())
        user(all.get_user()) password(all.get_password()) dbname(all.get_dbname())
        options(all.get_options()) application_name(all.get_application_name())
        connect_timeout(all.get_connect_timeout().copied()) tcp_user_timeout(all.get_tcp_user_timeout().copied())
        keepalives_interval(all.get_keepalives_interval()) keepalives_retries(all.get_keepalives_retries())
    }
    one.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
    one.ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding());
    one.target_session_attrs(all.get_target_session_attrs());
    one
}
