//! Keeps as many calls in flight as a server takes: fewer after it says that it is busy, and more
//! again as calls succeed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::{Fault, Result, Server};

/// Before work that was turned away asks for a place again.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Throttle(watch::Sender<State>);

struct State {
    limit: usize,
    in_flight: usize,
    /// Since when the server has taken nothing.
    busy_since: Option<Instant>,
}

/// Counts as in flight until it is dropped.
struct Place<'t>(&'t Throttle);

impl Throttle {
    pub fn new() -> Self {
        Self(watch::Sender::new(State { limit: usize::MAX, in_flight: 0, busy_since: None }))
    }

    async fn enter(&self) -> Place<'_> {
        let mut changes = self.0.subscribe();
        let take = |state: &mut State| {
            let is_free = state.in_flight < state.limit;
            state.in_flight += usize::from(is_free);
            is_free
        };
        while !self.0.send_if_modified(take) {
            let _ = changes.changed().await;
        }
        Place(self)
    }

    fn raise(&self) {
        self.0.send_modify(|state| {
            state.limit += usize::from(state.in_flight == state.limit);
            state.busy_since = None;
        });
    }

    /// Whether there is still hope: other work is under way, or `patience` has not run out.
    fn lower(&self, patience: Duration) -> bool {
        let mut has_hope = true;
        self.0.send_modify(|state| {
            state.limit = state.limit.min(state.in_flight * 3 / 4).max(1);
            let since = state.busy_since.get_or_insert_with(Instant::now);
            has_hope = state.in_flight > 1 || since.elapsed() < patience;
        });
        has_hope
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.in_flight -= 1);
    }
}

impl Server {
    /// Repeats `work` while the server is busy. One that takes no single call for a whole timeout
    /// is given up.
    pub async fn throttled<T, Work: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>) -> Work,
    ) -> Result<T> {
        loop {
            let place = self.throttle.enter().await;
            match work(Arc::clone(self)).await {
                Err(Fault::Busy(_)) if self.throttle.lower(self.settings.timeout) => drop(place),
                Err(Fault::Busy(text)) => return Err(Fault::Unusable(text)),
                answer => return answer.inspect(|_| self.throttle.raise()),
            }
            sleep(PAUSE.mul_f64(0.5 + fastrand::f64())).await;
        }
    }
}
