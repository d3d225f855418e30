//! The client processes, and the journal of what they were told.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::client::Orders;
use crate::operation::Told;

pub const ORDERS: &str = "GRAPH_ONCE_FAULTS_CLIENT";
const CLIENTS: usize = 3;

pub type Journal = BTreeMap<u64, Told>;

struct Client {
    process: Child,
    /// Gives the operations that it never finished.
    reader: JoinHandle<BTreeSet<u64>>,
}

pub struct Fleet {
    url: String,
    is_plain: bool,
    next_id: u64,
    clients: Vec<Client>,
    journal: Arc<Mutex<Journal>>,
}

impl Fleet {
    pub fn start(url: &str, is_plain: bool, seed: u64) -> Self {
        let mut fleet =
            Self { url: url.into(), is_plain, next_id: seed << 44, clients: Vec::new(), journal: Arc::default() };
        (0..CLIENTS).for_each(|_| fleet.add(BTreeSet::new()));
        fleet
    }

    fn add(&mut self, mut unfinished: BTreeSet<u64>) {
        self.next_id += 1 << 28;
        let orders = Orders {
            url: self.url.clone(),
            is_plain: self.is_plain,
            unfinished: unfinished.iter().copied().collect(),
            first_id: self.next_id,
        };
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(ORDERS, serde_json::to_string(&orders).unwrap()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (output, journal) = (BufReader::new(process.stdout.take().unwrap()), self.journal.clone());
        let reader = std::thread::spawn(move || {
            for line in output.lines() {
                match serde_json::from_str(&line.unwrap()).unwrap() {
                    (id, None) => _ = unfinished.insert(id),
                    (id, Some(told)) => {
                        unfinished.remove(&id);
                        journal.lock().unwrap().insert(id, told);
                    }
                }
            }
            unfinished
        });
        self.clients.push(Client { process, reader });
    }

    pub fn finished(&self) -> usize {
        self.journal.lock().unwrap().len()
    }

    /// Kills a client with SIGKILL. A new one repeats what it left unfinished.
    pub fn kill_one(&mut self, rng: &mut fastrand::Rng) {
        let Client { mut process, reader } = self.clients.swap_remove(rng.usize(..CLIENTS));
        assert_eq!(process.try_wait().unwrap(), None, "a client died by itself");
        process.kill().and_then(|()| process.wait()).unwrap();
        self.add(reader.join().unwrap());
    }

    /// Lets every client finish what it has begun. One that cannot gives up by itself, and fails this.
    pub fn stop(mut self) -> Journal {
        self.clients.iter_mut().for_each(|client| drop(client.process.stdin.take()));
        for Client { mut process, reader } in self.clients {
            assert!(process.wait().unwrap().success(), "a client died, or a call hung");
            assert!(reader.join().unwrap().is_empty());
        }
        std::mem::take(&mut self.journal.lock().unwrap())
    }
}
