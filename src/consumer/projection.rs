//! A projection's job: batches whose writes commit with their cursors.

use std::collections::HashMap;
use std::time::Duration;

use postgres_types::Type;

use super::Failure;
use super::failure::Advice;
use super::handler::BoxedTxHandler;
use super::job::{Job, Report};
use super::store::{HandledRange, Page, Settlement};
use crate::db::{Call, wait_millis};
use crate::graph::Graph;
use crate::log::Message;

pub(super) async fn project(
    mut job: Job,
    graph: Graph,
    handler: BoxedTxHandler<[Message]>,
    pages: Vec<Page>,
) -> Report {
    // A message that has failed before runs alone, so that it takes no others down with it.
    let (suspects, fresh): (Vec<_>, Vec<_>) =
        pages.iter().partition(|page| page.progress.tries > 0 || page.progress.letter.is_some());
    let fresh: Vec<_> = fresh.iter().flat_map(|page| page.messages.iter().cloned()).collect();
    let batches = fresh.chunks(job.context.settings.batch_size.into());
    let mut stack: Vec<_> =
        batches.chain(suspects.iter().map(|page| &page.messages[..])).rev().map(<[_]>::to_vec).collect();
    let pages: HashMap<_, _> = pages.iter().map(|page| (page.lease.partition, page)).collect();

    while let Some(mut batch) = stack.pop().filter(|_| job.may_go_on()) {
        let Some(first) = batch.first().cloned() else { continue };
        let page = pages[&first.partition_id()];
        let advance = match page.progress.letter {
            Some(_) => job.context.store.settle(page.lease, &first, page.progress, Settlement::Handled, None),
            None => job.context.store.advance(&ranges(&batch, &pages)),
        };
        match apply(&job, &graph, &handler, &batch, &advance).await {
            Ok(true) => job.report.handled += batch.len() as u64,
            Ok(false) => job.report.needs_renewal = true,
            // Halves are tried until the culprit is alone. That uses up no tries.
            Err((failure, _)) if batch.len() > 1 && failure.advice != Advice::Outage => {
                stack.extend([batch.split_off(batch.len() / 2), batch]);
            }
            Err(tried) => {
                if !job.fail(page.lease, &first, page.progress_of(&first), tried).await {
                    stack.iter_mut().for_each(|later| later.retain(|it| it.partition_id() != first.partition_id()));
                }
            }
        }
    }
    job.finish().await
}

fn ranges(batch: &[Message], pages: &HashMap<i32, &Page>) -> Vec<HandledRange> {
    let range = |run: &[Message]| {
        let (first, last) = (run.first()?, run.last()?);
        Some(HandledRange {
            lease: pages.get(&first.partition_id())?.lease,
            first: first.position(),
            last: last.position(),
        })
    };
    batch.chunk_by(|a, b| a.partition_id() == b.partition_id()).filter_map(range).collect()
}

/// Runs the handler and `advance` in one transaction. It commits only if the lease still holds.
async fn apply(
    job: &Job,
    graph: &Graph,
    handler: &BoxedTxHandler<[Message]>,
    batch: &[Message],
    advance: &Call,
) -> Result<bool, (Failure, Duration)> {
    let context = &job.context;
    let ours = |error: crate::Error| (Failure::from(error), Duration::ZERO);
    let mut tx = graph.begin().await.map_err(ours)?;
    // A process that freezes would otherwise keep its claims from the consumer that takes over.
    let bound = Call::new("SELECT set_config('idle_in_transaction_session_timeout', $1::text, true)")
        .bind(Type::INT4, wait_millis(context.settings.time_limit + context.settings.lease));
    tx.call(&bound).await.map_err(ours)?;

    let due: Vec<_> = batch.iter().filter(|message| !message.is_withdrawn()).cloned().collect();
    if !due.is_empty()
        && let Err((mut failure, took)) = job.attempt("batch", &due, async { handler(&mut tx, &due).await }).await
    {
        // The handler may have wrapped the transaction's error in one that says less.
        if let (Advice::Retry, Some(cause)) = (failure.advice, tx.failure()) {
            failure.advice = Failure::from(cause.clone()).advice;
        }
        tx.rollback().await.map_err(ours)?;
        return Err((failure, took));
    }
    let is_leased = tx.call(advance).await.and_then(|rows| rows.value()).map_err(ours)?;
    if is_leased { tx.commit().await } else { tx.rollback().await }.map_err(ours)?;
    Ok(is_leased)
}
