use tokio::sync::Semaphore;

/// Keeps calls that wait for a lock to half of the pool.
pub(crate) struct Waiters {
    /// For as long as they like.
    pub patient: Semaphore,
    /// In turns, so that a key which is held for long does not keep the others from being tried.
    pub brief: Semaphore,
}

impl Waiters {
    pub fn new(pool_size: usize) -> Self {
        let quarter = (pool_size / 4).max(1);
        Self { patient: Semaphore::new(quarter), brief: Semaphore::new(quarter) }
    }
}
