//! An operation that goes on by itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Error;
use crate::messages::Receipt;
use crate::op_queue::Completion;

/// Its value is the peer of a send or a receive.
#[derive(Clone, Debug)]
pub struct Work {
    pub(crate) completion: Completion,
    /// Awaited by whoever waits for the work, so that it takes no thread.
    pub(crate) receipt: Option<Arc<Receipt>>,
}

impl Work {
    /// `None` if it has not ended within this time.
    pub fn wait_for(&self, time: Duration) -> Option<Result<usize, Error>> {
        let start = Instant::now();
        match (self.completion.wait_for(time)?, &self.receipt) {
            (Ok(peer), Some(receipt)) => {
                Some(receipt.wait_for(time.saturating_sub(start.elapsed()))?.map(|()| peer))
            }
            (outcome, _) => Some(outcome),
        }
    }

    pub fn wait(&self) -> Result<usize, Error> {
        loop {
            if let Some(outcome) = self.wait_for(Duration::from_secs(3600)) {
                return outcome;
            }
        }
    }
}
