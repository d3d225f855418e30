//! A loopback proxy in front of a test's own server. It counts round trips, delays, cuts and stalls.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tokio_postgres::config::Host;

/// What happens to a connection when the client sends the awaited bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The server never gets them.
    CutBefore,
    /// The server gets them, and the connection closes at once.
    CutDuring,
    /// The connection closes in place of the reply.
    CutAfter,
    /// The server never gets them, and the connection stays open.
    StallBefore,
    /// The reply never comes, and the connection stays open.
    StallAfter,
}

#[derive(Default)]
struct Shared {
    round_trips: AtomicUsize,
    faults: AtomicUsize,
    refused: AtomicUsize,
    is_down: AtomicBool,
    is_dropped: AtomicBool,
    armed: Mutex<Option<(Vec<u8>, Fault)>>,
    clients: Mutex<Vec<TcpStream>>,
}

pub struct Proxy {
    pub url: String,
    port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    /// `delay` is added to each round trip.
    pub fn start(url: &str, delay: Duration) -> Self {
        let config: tokio_postgres::Config = url.parse().unwrap();
        let Host::Tcp(host) = config.get_hosts()[0].clone() else { panic!("the proxy needs a TCP server") };
        let server = (host, config.get_ports().first().copied().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), Arc::new(Shared::default()));
        let url = format!(
            "host=127.0.0.1 port={port} sslmode=disable user={} password='{}' dbname={}",
            config.get_user().unwrap(),
            String::from_utf8_lossy(config.get_password().unwrap_or_default()),
            config.get_dbname().unwrap()
        );
        let state = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_dropped.load(SeqCst)) {
                if let (false, Ok(server)) = (state.is_down.load(SeqCst), TcpStream::connect(&server)) {
                    relay(client, server, state.clone(), delay);
                } else {
                    state.refused.fetch_add(1, SeqCst);
                }
            }
        });
        Self { url, port, shared }
    }

    /// How many times a client has sent something after a reply. Give the proxy a delay to count exactly.
    pub fn round_trips(&self) -> usize {
        self.shared.round_trips.load(SeqCst)
    }

    /// How many armed faults have struck.
    pub fn faults(&self) -> usize {
        self.shared.faults.load(SeqCst)
    }

    /// How many connections it has turned away.
    pub fn refused(&self) -> usize {
        self.shared.refused.load(SeqCst)
    }

    /// Strikes the next connection that sends `bytes`.
    pub fn arm(&self, bytes: &str, fault: Fault) {
        *self.shared.armed.lock().unwrap() = Some((bytes.into(), fault));
    }

    /// While it is down, every connection is closed and new ones are too.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
        if is_down {
            self.shared.clients.lock().unwrap().drain(..).for_each(|client| close(&client));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        self.set_down(true);
        // Wakes the listener.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn close(stream: &TcpStream) {
    let _ = stream.shutdown(Shutdown::Both);
}

fn for_each_read(mut stream: &TcpStream, mut goes_on: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while stream.read(&mut buffer).is_ok_and(|length| length > 0 && goes_on(&buffer[..length])) {}
}

/// One connection.
struct Link {
    client: TcpStream,
    server: TcpStream,
    fault: Mutex<Option<Fault>>,
    was_answered: AtomicBool,
}

fn relay(client: TcpStream, server: TcpStream, shared: Arc<Shared>, delay: Duration) {
    client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
    shared.clients.lock().unwrap().push(client.try_clone().unwrap());
    let link = Arc::new(Link { client, server, fault: Mutex::default(), was_answered: true.into() });
    let (replies, delayed) = mpsc::channel::<(Instant, Vec<u8>)>();

    let up = link.clone();
    thread::spawn(move || {
        for_each_read(&up.client, |bytes| {
            shared.round_trips.fetch_add(usize::from(up.was_answered.swap(false, SeqCst)), SeqCst);
            let is_awaited = |(awaited, _): &mut (Vec<u8>, _)| bytes.windows(awaited.len()).any(|part| part == awaited);
            if let Some((_, struck)) = shared.armed.lock().unwrap().take_if(is_awaited) {
                shared.faults.fetch_add(1, SeqCst);
                *up.fault.lock().unwrap() = Some(struck);
            }
            let fault = *up.fault.lock().unwrap();
            match fault {
                Some(Fault::CutBefore) => false,
                Some(Fault::StallBefore) => true,
                fault => (&up.server).write_all(bytes).is_ok() && fault != Some(Fault::CutDuring),
            }
        });
        close(&up.client);
        close(&up.server);
    });
    let down = link.clone();
    thread::spawn(move || {
        for_each_read(&down.server, |bytes| match *down.fault.lock().unwrap() {
            None => replies.send((Instant::now() + delay, bytes.to_vec())).is_ok(),
            Some(fault) => fault != Fault::CutAfter,
        });
    });
    thread::spawn(move || {
        for (due, bytes) in delayed {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            link.was_answered.store(true, SeqCst);
            let _ = (&link.client).write_all(&bytes);
        }
        close(&link.client);
    });
}
