//! A send or a receive that another thread may finish.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use crate::hosts::Peers;
use crate::op_queue::Completion;
use crate::rank::Rank;
use crate::{Buffer, Error, Operation, Owner, lock};

pub(super) struct Transfer {
    pub it: Operation,
    pub completion: Completion,
    own: Arc<Rank>,
    owner: Mutex<Option<Owner>>,
    /// Counts what is moved between hosts, so that a slow transfer is not taken for a late one.
    steps: AtomicU64,
    /// It has finished, or a thread has it that makes its own waits.
    is_released: AtomicBool,
}

impl Transfer {
    pub fn new(own: &Arc<Rank>, it: Operation, owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            it,
            completion: Completion::default(),
            own: own.clone(),
            owner: Some(owner).into(),
            steps: 0.into(),
            is_released: false.into(),
        })
    }

    pub fn is_released(&self) -> bool {
        self.is_released.load(SeqCst)
    }

    pub fn steps(&self) -> u64 {
        self.steps.load(SeqCst)
    }

    fn wake(&self) {
        self.own.own_seat().waker.ring_if(|| true);
    }

    pub fn release(&self) {
        self.is_released.store(true, SeqCst);
        self.wake();
    }

    /// The value is the peer.
    pub fn finish(&self, outcome: Result<usize, Error>) {
        if matches!(outcome, Err(Error::System(_) | Error::Interrupted)) {
            self.own.leave();
        }
        self.own.end();
        drop(lock(&self.owner).take());
        self.completion.finish(outcome);
        self.release();
    }

    /// Moves its bytes to or from a rank on another host, and finishes.
    pub unsafe fn cross(&self, peers: &Peers, peer: usize) {
        let is_out = self.it.outputs.is_empty();
        let step = |piece: Buffer| {
            peers.carry(peer, is_out, piece)?;
            self.steps.fetch_add(1, SeqCst);
            self.wake();
            Ok(())
        };
        self.finish(self.it.pass_message(step).map(|()| peer));
    }

    /// Ends it after its wait has failed. Unless it was withdrawn, the network may hold its buffer.
    pub fn give_up(&self, error: Error, was_withdrawn: bool, peers: Option<&Peers>) {
        if let Some(peers) = peers {
            peers.report_failure();
        }
        if was_withdrawn {
            self.finish(Err(error));
        } else if let Some(peers) = peers.filter(|_| !self.is_released()) {
            tracing::debug!("rank {} breaks off a message: {error}", self.own.rank);
            peers.break_off();
        }
    }
}
