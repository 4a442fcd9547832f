//! Collectives in the hosts' memory, on one host or on several.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::hosts::Hosts;
use crate::op_queue::OpQueue;
use crate::waiting::Waiter;
use crate::{Buffer, Call, Element, Error, Operation, rounds, staging};

/// Only one thread at a time may use it.
#[derive(Debug, Default)]
pub(crate) struct HostTransport {
    /// The rounds that this rank has posted.
    posted: AtomicU64,
    copier: Arc<OpQueue>,
    pub hosts: Option<Hosts>,
}

impl HostTransport {
    pub fn new(hosts: Option<Hosts>) -> Self {
        Self { hosts, ..Self::default() }
    }

    /// # Safety
    /// The operation must have been checked, and its buffers must be live.
    #[inline]
    pub unsafe fn run(&self, waiter: Waiter<'_>, it: &Operation) -> Result<(), Error> {
        match &self.hosts {
            Some(hosts) => hosts.run(waiter, &self.posted, it),
            None => staging::run(waiter, (&self.posted, &self.copier), it),
        }
    }

    /// Shows a few bytes to all ranks, and returns each rank's. With an operation, it first makes
    /// sure that all ranks mean the same one, and touches none of its buffers.
    ///
    /// # Safety
    /// The operation must have been checked.
    pub unsafe fn share<const N: usize>(
        &self,
        waiter: Waiter<'_>,
        about: Option<&Operation>,
        own: [u8; N],
    ) -> Result<Vec<[u8; N]>, Error> {
        let Some(hosts) = &self.hosts else {
            return rounds::share(waiter, &self.posted, about, own);
        };
        about.map_or(Ok(()), |it| hosts.agree(waiter, &self.posted, it))?;
        let mut all = vec![[0; N]; waiter.own.layout.size()];
        let gather = Operation {
            element: Element::new("uint8", 1),
            inputs: vec![Buffer::of(&own)],
            outputs: all.iter_mut().map(|it| Buffer::of_mut(it)).collect(),
            ..Operation::bare(Call::AllGather)
        };
        hosts.run(waiter, &self.posted, &gather).map(|()| all)
    }
}
