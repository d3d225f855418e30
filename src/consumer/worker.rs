//! A worker's job: one partition's messages, one at a time.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::handler::{BoxedHandler, WorkerHandler};
use super::job::{Job, Report};
use super::store::{HandledRange, Lease, Page, Progress, Settlement};
use super::{Failure, Step};
use crate::log::Message;

/// How long a worker goes on without saving its cursor, which also shows that it still has the lease.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);

/// Why a message was not finished.
enum Unfinished {
    Failed((Failure, Duration)),
    Interrupted,
}

pub(super) async fn work(mut job: Job, handler: WorkerHandler, page: Page) -> Report {
    let (context, lease, mut saved_at) = (job.context.clone(), page.lease, Instant::now());
    for message in &page.messages {
        if saved_at.elapsed() > SAVE_INTERVAL
            && let Some(unsaved) = job.report.unsaved
            && job.record(&context.store.advance(&[unsaved])).await
        {
            (job.report.unsaved, saved_at) = (None, Instant::now());
        }
        if !job.may_go_on() {
            break;
        }
        let mut progress = page.progress_of(message);
        let result = match &handler {
            _ if message.is_withdrawn() => Ok(()),
            WorkerHandler::Steps(handler) => run_steps(&mut job, handler, lease, message, &mut progress).await,
            WorkerHandler::Messages(handler) => {
                let handle = async { handler(message.clone()).await };
                job.attempt("message", std::slice::from_ref(message), handle).await.map_err(Unfinished::Failed)
            }
        };
        match result {
            Ok(()) if progress.letter.is_some() => {
                let settle = context.store.settle(lease, message, progress, Settlement::Handled, None);
                job.report.handled += u64::from(job.record(&settle).await);
            }
            Ok(()) => {
                job.report.handled += 1;
                job.report.unsaved = Some(HandledRange { lease, first: message.position(), last: message.position() });
            }
            Err(Unfinished::Interrupted) => break,
            Err(Unfinished::Failed(tried)) => match job.fail(lease, message, progress, tried).await {
                true => job.report.unsaved = None,
                false => break,
            },
        }
        // A handler that never waits must not starve the task that renews the lease.
        tokio::task::coop::consume_budget().await;
    }
    job.finish().await
}

async fn run_steps(
    job: &mut Job,
    handler: &BoxedHandler<Step>,
    lease: Lease,
    message: &Message,
    progress: &mut Progress,
) -> Result<(), Unfinished> {
    let steps = match message.payload() {
        Ok(Value::Array(steps)) => steps,
        Ok(step) => vec![step],
        Err(error) => return Err(Unfinished::Failed((Failure::give_up(error), Duration::ZERO))),
    };
    let (context, count) = (job.context.clone(), steps.len());
    for (index, payload) in steps.into_iter().enumerate().skip(progress.steps_done.unsigned_abs() as usize) {
        let handle = async { handler(Step { message: message.clone(), index, payload }).await };
        job.attempt("step", std::slice::from_ref(message), handle).await.map_err(Unfinished::Failed)?;
        // Each step has its own tries. The last one is recorded by the cursor's moving on.
        *progress = Progress { letter: progress.letter, steps_done: progress.steps_done + 1, ..Progress::default() };
        if index + 1 < count {
            if !job.record(&context.store.settle(lease, message, *progress, Settlement::Step, None)).await {
                return Err(Unfinished::Interrupted);
            }
            job.report.unsaved = None;
            if !job.may_go_on() {
                return Err(Unfinished::Interrupted);
            }
        }
    }
    Ok(())
}
