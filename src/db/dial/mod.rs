//! Opens connections, to whichever of the URL's hosts answers.

mod attempt;
mod cancel;
mod host;
mod login;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tokio_postgres::{Client, Error, Socket};

use self::attempt::{Wanted, is_login_refused};
use self::cancel::Reached;
pub(super) use self::cancel::cancel;
use self::host::Host;
use self::login::Login;
use super::tls::{self, TlsSettings, TlsStream};
use super::url::UrlSettings;

pub(super) type Connection = tokio_postgres::Connection<Socket, TlsStream<Socket>>;

/// Each value of `target_session_attrs`, with what it looks for in each round of the hosts.
const TARGETS: &[(&str, &[Wanted])] = &[
    ("any", &[Wanted::Any]),
    ("read-write", &[Wanted::ReadWrite]),
    ("read-only", &[Wanted::ReadOnly]),
    ("primary", &[Wanted::Primary]),
    ("standby", &[Wanted::Standby]),
    ("prefer-standby", &[Wanted::Standby, Wanted::Any]),
];

/// The driver's own time limit covers only the socket, so one frozen host would hide all that follow it.
#[derive(Clone)]
pub(super) struct Dialer(Arc<Shared>);

struct Shared {
    hosts: Vec<Host>,
    login: Login,
    tls: Arc<TlsSettings>,
    rounds: &'static [Wanted],
    is_balanced: bool,
    first_to_try: AtomicUsize,
    reached: Reached,
}

impl Dialer {
    pub fn new(url: &str) -> crate::Result<Self> {
        let settings = UrlSettings::read(url)?;
        let (hosts, tls) = (Host::list(&settings)?, TlsSettings::new(&settings)?);
        if hosts.iter().any(|host| host.socket_folder().is_none()) {
            tls.check()?;
        }
        // Among several hosts, only the primary can take our writes.
        let default_rounds: &[_] = if hosts.len() > 1 { &[Wanted::ReadWrite] } else { &[Wanted::Any] };
        Ok(Self(Arc::new(Shared {
            hosts,
            login: Login::new(&settings)?,
            tls: Arc::new(tls),
            rounds: settings.choice("target_session_attrs", TARGETS)?.unwrap_or(default_rounds),
            is_balanced: settings.choice("load_balance_hosts", &[("disable", false), ("random", true)])? == Some(true),
            first_to_try: AtomicUsize::new(0),
            reached: Reached::default(),
        })))
    }

    pub fn host_count(&self) -> usize {
        self.0.hosts.len()
    }

    /// Whether it passes over a host that takes no writes.
    pub fn seeks_writable_host(&self) -> bool {
        self.0.rounds == [Wanted::ReadWrite]
    }

    /// Goes on while no host answers at all, so the caller must bound it.
    pub async fn dial(&self) -> Result<(Client, Connection), Error> {
        loop {
            let (order, mut failure, round_began) = (self.0.order(), None, Instant::now());
            for &wanted in self.0.rounds {
                for &index in &order {
                    let host_try = HostTry { shared: &self.0, index, began: Instant::now(), round_began };
                    if let Some(opened) = self.0.try_host(&self.0.hosts[index], wanted, &mut failure).await {
                        host_try.succeed();
                        return Ok(opened);
                    }
                }
            }
            if let Some(error) = failure {
                return Err(error);
            }
        }
    }
}

impl Shared {
    fn order(&self) -> Vec<usize> {
        let first = self.first_to_try.load(Relaxed);
        self.balance((first..self.hosts.len()).chain(0..first).collect())
    }

    fn balance<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.is_balanced {
            fastrand::shuffle(&mut items);
        }
        items
    }

    /// Tries each of the host's addresses, and keeps the most telling error in `failure`.
    async fn try_host(&self, host: &Host, wanted: Wanted, failure: &mut Option<Error>) -> Option<(Client, Connection)> {
        // With nobody else to ask, a slow answer is better than none.
        let limit = |choices: usize| if choices > 1 { self.login.connect_timeout() } else { Duration::MAX };
        let addresses = timeout(limit(self.hosts.len()), host.resolve()).await.ok()?;
        let limit = limit(self.hosts.len().max(addresses.len()));
        for host in self.balance(addresses) {
            match timeout(limit, attempt::connect(self.login.config_for(&host), &host, &self.tls, wanted)).await {
                Ok(Ok(opened)) => {
                    self.reached.add(host);
                    return Some(opened);
                }
                Ok(Err(error)) if failure.as_ref().map(weight) <= Some(weight(&error)) => *failure = Some(error),
                Ok(Err(_)) | Err(_) => {}
            }
        }
        None
    }
}

/// How much an error tells: a login to mend says most, and an address that nobody answers at says least.
fn weight(error: &Error) -> (bool, bool) {
    let is_unreachable = std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>());
    (is_login_refused(error) || tls::is_refusal(error), !is_unreachable)
}

/// Unless it succeeds, later dials start at the next host: also if the caller's wait ends while this one is silent.
struct HostTry<'a> {
    shared: &'a Shared,
    index: usize,
    began: Instant,
    round_began: Instant,
}

impl HostTry<'_> {
    fn succeed(self) {
        self.shared.first_to_try.store(self.index, Relaxed);
        std::mem::forget(self);
    }
}

impl Drop for HostTry<'_> {
    fn drop(&mut self) {
        // One that got only what an earlier host left of the wait has not had its chance.
        if self.began.elapsed() * 2 < self.round_began.elapsed() {
            return;
        }
        let next = (self.index + 1) % self.shared.hosts.len();
        // Another dial may have found a host meanwhile.
        let _ = self.shared.first_to_try.compare_exchange(self.index, next, Relaxed, Relaxed);
    }
}
