//! Taking a lock that others queue behind, without holding them up for long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::db::Db;
use crate::error::{Cause, Result};

/// Ends a try. Whoever comes for the same table meanwhile waits as long.
pub(super) const LIMIT_WAIT: &str = "SET LOCAL lock_timeout = '200ms';";

const PAUSE: Duration = Duration::from_millis(800);

/// Runs `attempt` again for as long as it fails to get a lock, or until `patience` has passed.
pub(super) async fn repeat<T, F>(patience: Duration, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(error) if error.why() == Cause::LockTimeout && started.elapsed() < patience => {
                tokio::time::sleep(PAUSE).await;
            }
            result => return result,
        }
    }
}

/// Runs `script` as one transaction. Like a concurrent index build, it outwaits any that is open.
pub(crate) async fn alter(db: &Arc<Db>, script: &str) -> Result<()> {
    let script = format!("{LIMIT_WAIT} {script}");
    repeat(Duration::MAX, || async { db.session().await?.script(&script).await }).await
}
