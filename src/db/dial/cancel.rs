//! Cancel requests. The driver returns once one is sent. We wait until the server hangs up, as libpq does: a pooler
//! drops a request that it reads after the connection in question has closed.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_postgres::CancelToken;

use super::host::Host;
use super::{Dialer, Shared};
use crate::db::tls::TlsConnector;
use crate::error::{Error, ErrorKind, Result};

/// The addresses that gave us a connection. A token does not say which is its own, so each gets the request.
#[derive(Default)]
pub(super) struct Reached(Mutex<Vec<Host>>);

impl Reached {
    fn hosts(&self) -> MutexGuard<'_, Vec<Host>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, host: Host) {
        let mut hosts = self.hosts();
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
}

/// Asks the server to cancel what a connection is running, and returns once it has taken the request.
///
/// `dialer` is `None` for a connection from the caller's own pool. Only the driver knows where that leads,
/// so this then returns once the request is sent.
pub(in crate::db) async fn cancel(dialer: Option<&Dialer>, token: &CancelToken) -> Result<()> {
    let Some(Dialer(shared)) = dialer else {
        return Ok(token.cancel_query(TlsConnector::new(&Arc::default(), "")).await?);
    };
    let hosts = shared.reached.hosts().clone();
    let results = join_all(hosts.iter().map(|host| deliver(shared, host, token))).await;
    if results.iter().all(Result::is_err) {
        return results.into_iter().collect();
    }
    // Those that a failover left behind must not slow every later request.
    let gone: Vec<_> = hosts.iter().zip(&results).filter(|(_, result)| result.is_err()).map(|(host, _)| host).collect();
    shared.reached.hosts().retain(|host| !gone.contains(&host));
    Ok(())
}

async fn deliver(shared: &Shared, host: &Host, token: &CancelToken) -> Result<()> {
    let undelivered = |cause| Error::new(ErrorKind::Connection, format!("cannot send a cancel request: {cause}"));
    let send = async {
        let socket = AwaitsHangUp(open(host).await.map_err(undelivered)?);
        Ok(token.cancel_query_raw(socket, TlsConnector::new(&shared.tls, &host.name)).await?)
    };
    timeout(shared.login.connect_timeout(), send).await.map_err(|elapsed| undelivered(elapsed.into()))?
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

async fn open(host: &Host) -> io::Result<Box<dyn Socket>> {
    Ok(match (host.socket_folder(), host.address) {
        #[cfg(unix)]
        (Some(folder), _) => {
            Box::new(tokio::net::UnixStream::connect(format!("{folder}/.s.PGSQL.{}", host.port)).await?)
        }
        (_, Some(address)) => Box::new(TcpStream::connect((address, host.port)).await?),
        _ => Box::new(TcpStream::connect((host.name.as_str(), host.port)).await?),
    })
}

/// A socket whose shutdown waits for the other side to close.
struct AwaitsHangUp(Box<dyn Socket>);

impl AsyncRead for AwaitsHangUp {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for AwaitsHangUp {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut ignored = [0; 256];
        loop {
            let mut buffer = ReadBuf::new(&mut ignored);
            // A reset is a hang-up too.
            if ready!(self.as_mut().poll_read(cx, &mut buffer)).is_err() || buffer.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
