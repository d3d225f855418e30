//! Reads on a thread, writes several batches at once, and commits them in the file's order.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot, watch};

use super::keys::Mapper;
use super::lines::Input;
use super::options::{Format, Mapping};
use super::report::Stop;
use super::source::Source;
use super::{Loaded, Refused};
use crate::error::{Error, Result};
use crate::graph::{Graph, GraphTx};
use crate::write::{Batch, Outcome};

/// Each is within what one statement carries.
const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 1 << 20;

/// Consecutive rows, with one write for each.
#[derive(Default)]
struct Chunk {
    lines_and_texts: Vec<(u64, String)>,
    batch: Batch,
    /// What ends the load after these rows.
    stop: Option<Stop>,
}

pub(super) type SetAside<'a> = Box<dyn FnMut(Refused<'_>) -> io::Result<()> + Send + 'a>;

type Outcomes = Vec<Result<Outcome>>;

pub(super) async fn run(
    graph: &Graph,
    input: Input,
    format: Format,
    mapping: &Mapping,
    connections: usize,
    mut set_aside: Option<SetAside<'_>>,
    loaded: &mut Loaded,
) -> Result<(), Stop> {
    let key_columns = mapping.key_columns();
    let mut source = on_thread(move || Source::open(input, format, &key_columns)).await??;
    let (header_line, header) = source.header().unzip();
    loaded.header_line = header_line;
    let mapper = Mapper::new(graph, mapping, &mut source).await?;

    let (sender, mut receiver) = mpsc::channel(1);
    let reading = on_thread(move || read_chunks(source, mapper, &sender));
    let order = CommitOrder::new(graph, set_aside.is_none());
    let chunks = stream::poll_fn(|context| receiver.poll_recv(context)).enumerate();
    let mut committed = pin!(chunks.map(|(number, chunk)| order.commit(number, chunk)).buffered(connections));
    while let Some((chunk, outcomes)) = committed.next().await.transpose()? {
        let mut not_set_aside = Ok(());
        for ((line, text), outcome) in chunk.lines_and_texts.iter().zip(&outcomes) {
            loaded.last_line = *line;
            match outcome {
                Ok(Outcome::Created) => loaded.created += 1,
                Ok(Outcome::Updated) => loaded.updated += 1,
                Ok(_) => loaded.unchanged += 1,
                Err(error) => {
                    loaded.refused += 1;
                    let refused = Refused { line: *line, error, text, header: header.as_deref().unwrap_or("") };
                    let failed =
                        |cause| Error::setup(format!("the row on line {line} could not be set aside: {cause}"));
                    not_set_aside = not_set_aside.and_then(|()| {
                        set_aside.as_mut().map_or(Ok(()), |set_aside| set_aside(refused)).map_err(failed)
                    });
                }
            }
        }
        not_set_aside?;
        chunk.stop.map_or(Ok(()), Err)?;
        order.committed.send_modify(|count| *count += 1);
    }
    Ok(reading.await?)
}

/// Not `spawn_blocking`, as a runtime waits for those when it shuts down, and a read may never return.
fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = Result<T>> {
    let (sender, receiver) = oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
    async { receiver.await.map_err(|_| Error::setup("the thread that reads the input failed")) }
}

fn read_chunks(mut source: Source, mut mapper: Mapper, sender: &mpsc::Sender<Chunk>) {
    let mut is_last = false;
    while !is_last {
        let (mut chunk, mut bytes) = (Chunk::default(), 0);
        while !is_last && chunk.batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            match source.next() {
                Ok(Some(row)) => {
                    let write = row.fields.and_then(|fields| mapper.write(fields));
                    bytes += write.as_ref().map_or(0, |write| write.size()).max(row.text.len());
                    chunk.batch.writes.push(write);
                    chunk.lines_and_texts.push((row.line, row.text));
                }
                end => (chunk.stop, is_last) = (end.err(), true),
            }
        }
        is_last |= sender.blocking_send(chunk).is_err();
    }
}

/// Lets a chunk be written ahead of its turn, and committed only in it.
///
/// So a repeated key ends with its last row's values, and a load that stops has committed a whole first part.
struct CommitOrder<'a> {
    graph: &'a Graph,
    stops_at_refusal: bool,
    /// How many chunks are committed, which is the number of the one whose turn it is.
    committed: watch::Sender<usize>,
    /// Chunks below this number are not written ahead, since that has lately been wasted.
    resume_at: AtomicUsize,
    setback: AtomicUsize,
}

impl<'a> CommitOrder<'a> {
    fn new(graph: &'a Graph, stops_at_refusal: bool) -> Self {
        Self { graph, stops_at_refusal, committed: watch::Sender::new(0), resume_at: 0.into(), setback: 8.into() }
    }

    async fn wait_for_turn(&self, number: usize) {
        let _ = self.committed.subscribe().wait_for(|&count| count == number).await;
    }

    async fn commit(&self, number: usize, mut chunk: Chunk) -> Result<(Chunk, Outcomes)> {
        if number > *self.committed.borrow() && number >= self.resume_at.load(Relaxed) {
            if let Some((tx, outcomes)) = self.write_ahead(number, &chunk.batch).await {
                match tx.commit().await {
                    Ok(()) => return Ok((chunk, outcomes)),
                    Err(error) if !error.is_retryable() => return Err(error),
                    Err(_) => {}
                }
            }
            if number >= self.resume_at.load(Relaxed) {
                let setback = self.setback.load(Relaxed);
                self.resume_at.store(number + setback, Relaxed);
                self.setback.store((setback * 2).min(256), Relaxed);
            }
        }
        self.wait_for_turn(number).await;
        loop {
            let outcomes = self.graph.engine().retrying(|| self.commit_unless_refused(&chunk.batch)).await?;
            let Some((index, error)) = self.first_refusal(&outcomes) else { return Ok((chunk, outcomes)) };
            chunk.stop = Some(Stop { error: error.clone(), line: Some(chunk.lines_and_texts[index].0) });
            chunk.batch.writes.truncate(index);
        }
    }

    /// An open transaction whose turn has come, or `None` if the chunk must be written again.
    async fn write_ahead(&self, number: usize, batch: &Batch) -> Option<(GraphTx<'static>, Outcomes)> {
        let started = Instant::now();
        let (tx, outcomes) = self.write(batch).await.ok().filter(|(_, all)| self.first_refusal(all).is_none())?;
        // An earlier chunk may be waiting for a claim of this one: a deadlock that the server cannot see.
        let patience = started.elapsed().min(Duration::from_secs(1)) * 2 + Duration::from_millis(100);
        tokio::time::timeout(patience, self.wait_for_turn(number)).await.ok().map(|()| (tx, outcomes))
    }

    async fn commit_unless_refused(&self, batch: &Batch) -> Result<Outcomes> {
        let (tx, outcomes) = self.write(batch).await?;
        if self.first_refusal(&outcomes).is_some() {
            tx.rollback().await?
        } else {
            tx.commit().await?
        }
        Ok(outcomes)
    }

    async fn write(&self, batch: &Batch) -> Result<(GraphTx<'static>, Outcomes)> {
        let mut tx = self.graph.begin().await?;
        let results = tx.write_each(batch).await?;
        Ok((tx, results.into_iter().map(|result| result.map(|written| written.outcome)).collect()))
    }

    /// The refusal that stops the load.
    fn first_refusal<'o>(&self, outcomes: &'o Outcomes) -> Option<(usize, &'o Error)> {
        let mut refusals = outcomes.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref().err()?)));
        refusals.next().filter(|_| self.stops_at_refusal)
    }
}
