//! The one loop of every consumer: renew the lease, fetch for idle partitions, run jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};

use super::handler::Handler;
use super::job::{Context, Job, Report, StopSignal};
use super::running::task_died;
use super::settings::ConsumerSettings;
use super::store::{HandledRange, Lease, Page, Store};
use super::subscription::Subscription;
use super::{ConsumerState, Running, State, projection, worker};
use crate::database::Engine;
use crate::database::retry::Backoff;
use crate::db::{Notification, Notifications};
use crate::error::{Cause, Error, Result};
use crate::telemetry::{count, measure};

/// The first pause after a fetch. Pauses double from here while nothing comes.
///
/// A publisher that found nobody waiting sends no NOTIFY, however late it commits. Doubling finds
/// its message about as soon after the commit as its transaction was long.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// A consumer that has paused this long is idle, and asks publishers for a NOTIFY.
const IDLE_PAUSE: Duration = Duration::from_millis(4);
const OUTAGE_BACKOFF: Backoff = Backoff { min: Duration::from_millis(20), max: Duration::from_secs(2) };

pub(crate) struct Dispatcher {
    context: Arc<Context>,
    handler: Handler,
    state: watch::Sender<ConsumerState>,
    /// By partition, which is the order to lock cursors in.
    leases: BTreeMap<i32, Lease>,
    busy: BTreeMap<i32, StopSignal>,
    unsaved: BTreeMap<i32, HandledRange>,
    jobs: JoinSet<(Vec<i32>, Report)>,
    renew_at: Instant,
    fetch_at: Instant,
    retry_at: BTreeSet<Instant>,
    pause: Duration,
    /// Whether the last fetch filled a batch, so that more is waiting.
    has_backlog: bool,
    failures: u32,
}

impl Dispatcher {
    pub(super) async fn join(
        engine: &Engine,
        subscription: &Subscription,
        handler: Handler,
        settings: ConsumerSettings,
    ) -> Result<Self> {
        settings.check()?;
        let store = Store::open(engine, subscription).await?;
        let mut dispatcher = Self {
            context: Arc::new(Context { name: subscription.name.clone(), store, settings }),
            handler,
            state: watch::Sender::new(ConsumerState::Stopped),
            leases: BTreeMap::new(),
            busy: BTreeMap::new(),
            unsaved: BTreeMap::new(),
            jobs: JoinSet::new(),
            renew_at: Instant::now(),
            fetch_at: Instant::now(),
            retry_at: BTreeSet::new(),
            pause: FIRST_PAUSE,
            has_backlog: false,
            failures: 0,
        };
        dispatcher.renew().await?;
        Ok(dispatcher)
    }

    pub(super) fn spawn(self) -> Running {
        Running::spawn(self.state.subscribe(), |shutdown| self.run(shutdown))
    }

    /// Runs until `shutdown` fires or is dropped, or the subscription is removed.
    async fn run(mut self, mut shutdown: oneshot::Receiver<()>) -> Result<()> {
        let db = &self.context.store.engine.db;
        let mut notifications = if self.context.settings.listens { db.notifications() } else { None };
        while *self.state.borrow() != ConsumerState::Stopped {
            let fetch_at = self.retry_at.first().map_or(self.fetch_at, |&retry_at| retry_at.min(self.fetch_at));
            let due = if self.idle_leases().is_empty() { self.renew_at } else { self.renew_at.min(fetch_at) };
            if due > Instant::now() {
                tokio::select! {
                    biased;
                    _ = &mut shutdown => return self.leave().await,
                    Some(ended) = self.jobs.join_next() => drop(self.end_job(ended)?),
                    notification = next_notification(&mut notifications) => self.take_notification(notification),
                    () = sleep_until(due) => {}
                }
                continue;
            }
            while let Some(ended) = self.jobs.try_join_next() {
                self.end_job(ended)?;
            }
            let is_listening = notifications.is_some();
            tokio::select! {
                biased;
                _ = &mut shutdown, if self.failures > 0 => return self.leave().await,
                () = self.look(is_listening) => {}
            }
            if shutdown.try_recv() != Err(oneshot::error::TryRecvError::Empty) {
                return self.leave().await;
            }
        }
        self.finish_jobs().await?;
        Err(Error::setup(format!("the subscription {:?} was removed", self.context.name)))
    }

    /// Goes to the database for whatever is due.
    async fn look(&mut self, is_listening: bool) {
        let result = match self.renew_at <= Instant::now() {
            true => self.renew().await,
            false => self.fetch(is_listening).await.map(|()| self.failures = 0),
        };
        let Err(error) = result else { return };
        tracing::warn!(target: "graph_once", subscription = &*self.context.name, %error, "a consumer's statement failed");
        self.busy.values().for_each(StopSignal::ask);
        if error.why().is_structural() || error.why() == Cause::Refused {
            self.set_state(ConsumerState::Halted);
            // If this is refused too, the lease runs out and the status says `Unattended`.
            let _ = self.context.store.halt(&error).await;
        } else {
            self.set_state(ConsumerState::Disconnected);
        }
        self.failures += 1;
        self.renew_at = Instant::now() + OUTAGE_BACKOFF.pause(self.failures);
        self.leases.clear();
    }

    async fn renew(&mut self) -> Result<()> {
        let (Context { store, settings, .. }, busy) = (&*self.context, self.busy.keys().copied().collect::<Vec<_>>());
        let renewal = store.renew(&self.unsaved(), settings.lease, &busy).await?;
        self.unsaved.clear();
        self.renew_at = Instant::now() + settings.poll_interval.min(settings.lease / 4);

        let leases: BTreeMap<_, _> = renewal.leases.into_iter().map(|lease| (lease.partition, lease)).collect();
        let lost = self.busy.iter().filter(|(partition, _)| leases.get(partition) != self.leases.get(partition));
        lost.for_each(|(_, stop)| stop.ask());
        if leases != self.leases {
            (self.leases, self.fetch_at) = (leases, Instant::now());
        }
        self.set_state(match renewal.state {
            None => ConsumerState::Stopped,
            Some(State::Paused) => ConsumerState::Paused,
            Some(State::Halted) => ConsumerState::Halted,
            Some(_) if self.leases.is_empty() => ConsumerState::Standby,
            Some(_) => ConsumerState::Running,
        });
        Ok(())
    }

    async fn fetch(&mut self, is_listening: bool) -> Result<()> {
        let (Context { store, settings, .. }, started) = (&*self.context, Instant::now());
        let awaited = (is_listening && self.pause >= IDLE_PAUSE).then_some(settings.poll_interval * 2);
        let pages = store.fetch(&self.unsaved(), &self.idle_leases(), settings.batch_size, awaited).await?;
        self.unsaved.clear();
        self.retry_at.retain(|&retry_at| retry_at > started);
        self.pause =
            if pages.is_empty() { (self.pause * 2).min(settings.poll_interval.max(IDLE_PAUSE)) } else { FIRST_PAUSE };
        self.fetch_at = Instant::now() + self.pause.min(settings.poll_interval);
        self.has_backlog = pages.iter().map(|page| page.messages.len()).sum::<usize>() >= settings.batch_size.into();
        self.start_jobs(pages);
        Ok(())
    }

    fn unsaved(&self) -> Vec<HandledRange> {
        self.unsaved.values().copied().collect()
    }

    fn idle_leases(&self) -> Vec<Lease> {
        // A projection has one transaction at a time, so its batches never deadlock with each other.
        let is_full = matches!(self.handler, Handler::Projection(..)) && !self.busy.is_empty();
        self.leases.values().filter(|lease| !is_full && !self.busy.contains_key(&lease.partition)).copied().collect()
    }

    fn start_jobs(&mut self, pages: Vec<Page>) {
        for first in pages.iter().filter(|page| page.progress.letter.is_none()).filter_map(|page| page.messages.first())
        {
            let lag = first.published_at().elapsed().unwrap_or_default().as_secs_f64();
            measure!("graph_once_lag_seconds", lag, "subscription" => self.context.name.clone());
        }
        match self.handler.clone() {
            Handler::Projection(..) if pages.is_empty() => {}
            Handler::Projection(graph, handler) => {
                let partitions = pages.iter().map(|page| page.lease.partition).collect();
                self.start_job(partitions, |job| projection::project(job, graph, handler, pages));
            }
            Handler::Worker(handler) => pages.into_iter().for_each(|page| {
                self.start_job(vec![page.lease.partition], |job| worker::work(job, handler.clone(), page));
            }),
        }
    }

    fn start_job<F: Future<Output = Report> + Send + 'static>(
        &mut self,
        partitions: Vec<i32>,
        run: impl FnOnce(Job) -> F,
    ) {
        let stop = StopSignal::default();
        self.busy.extend(partitions.iter().map(|&partition| (partition, stop.clone())));
        let job = run(Job { context: self.context.clone(), stop, report: Report::default() });
        self.jobs.spawn(async { (partitions, job.await) });
    }

    fn end_job(&mut self, ended: Result<(Vec<i32>, Report), JoinError>) -> Result<Report> {
        let (partitions, report) = ended.map_err(task_died)?;
        let now = Instant::now();
        let stops: Vec<_> = partitions.iter().filter_map(|partition| self.busy.remove(partition)).collect();
        if self.failures == 0 && (report.needs_renewal || stops.iter().any(StopSignal::is_asked)) {
            self.renew_at = now;
        }
        self.unsaved.extend(report.unsaved.map(|range| (range.lease.partition, range)));
        self.retry_at.extend(&report.retry_at);
        // With no backlog, a short pause lets more jobs and messages share the next round trip.
        self.pause = FIRST_PAUSE;
        self.fetch_at =
            self.fetch_at.min(if self.has_backlog && self.busy.is_empty() { now } else { now + FIRST_PAUSE });
        Ok(report)
    }

    fn take_notification(&mut self, notification: Notification) {
        let about = notification
            .as_deref()
            .and_then(|notification| notification.split_once(' '))
            .map(|(what, id)| (what, id.parse()));
        match about {
            Some(("partition", Ok(id))) if self.leases.contains_key(&id) => {}
            Some(("subscription", Ok(id))) if id == self.context.store.id => self.renew_at = Instant::now(),
            Some(_) => return,
            None => self.renew_at = Instant::now(),
        }
        (self.fetch_at, self.pause) = (Instant::now(), FIRST_PAUSE);
    }

    /// Lets the handlers that are running finish. The lease is kept meanwhile, if the database answers.
    async fn finish_jobs(&mut self) -> Result<()> {
        self.busy.values().for_each(StopSignal::ask);
        while !self.jobs.is_empty() {
            tokio::select! {
                Some(ended) = self.jobs.join_next() => drop(self.end_job(ended)?),
                () = sleep_until(self.renew_at), if self.failures == 0 => self.failures += u32::from(self.renew().await.is_err()),
            }
        }
        Ok(())
    }

    async fn leave(mut self) -> Result<()> {
        self.finish_jobs().await?;
        self.context.store.leave(&self.unsaved()).await
    }

    fn set_state(&self, state: ConsumerState) {
        if self.state.send_if_modified(|current| std::mem::replace(current, state) != state) {
            let (name, state) = (&self.context.name, state.as_str());
            tracing::info!(target: "graph_once", subscription = &**name, state, "a consumer changed state");
            count!("graph_once_state_changes_total", 1, "subscription" => name.clone(), "state" => state);
        }
    }

    /// Handles everything that is committed, with no pause before a retry, and counts the messages.
    #[cfg(feature = "testing")]
    pub async fn drain(mut self) -> Result<u64> {
        let drained = self.handle_all().await;
        let left = self.leave().await;
        drained.and_then(|handled| left.map(|()| handled))
    }

    #[cfg(feature = "testing")]
    async fn handle_all(&mut self) -> Result<u64> {
        let mut handled = 0;
        while matches!(*self.state.borrow(), ConsumerState::Running | ConsumerState::Standby) {
            if self.leases.len() < self.context.store.partitions.len() {
                return Err(Error::invalid("another consumer holds this subscription: shut it down before draining"));
            }
            self.context.store.skip_pauses().await?;
            self.fetch(false).await?;
            if self.jobs.is_empty() {
                break;
            }
            while let Some(ended) = self.jobs.join_next().await {
                let report = self.end_job(ended)?;
                if let Some(outage) = report.outage {
                    return Err(Error::new(
                        crate::ErrorKind::Connection,
                        format!("the database failed a handler: {outage}"),
                    ));
                }
                handled += report.handled;
            }
            self.renew().await?;
        }
        Ok(handled)
    }
}

/// However its task ends, by a panic or with its runtime too, the state says so.
impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.set_state(ConsumerState::Stopped);
    }
}

async fn next_notification(notifications: &mut Option<Notifications>) -> Notification {
    match notifications {
        Some(notifications) => notifications.next().await,
        None => std::future::pending().await,
    }
}
