//! A leader's wait for the network, and who is at fault when that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::heartbeats::{Heartbeats, Listening};
use super::network::Network;
use super::peers::Peers;
use crate::Error;
use crate::op_queue::Completion;
use crate::rank::{Progress, Rank, lateness};
use crate::waiting::{TICK, Waiter};

/// The other leaders are asked this long before the timeout, or halfway if that is later.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// How a leader learns of the others.
#[derive(Debug)]
pub(crate) enum Witness {
    Peers(Arc<Peers>),
    Store(Heartbeats),
}

fn other_hosts(own: &Rank) -> impl Iterator<Item = usize> {
    (0..own.layout.hosts.len()).filter(|&it| it != own.host())
}

impl Witness {
    pub(super) fn report_failure(&self, own: &Rank, network: &dyn Network) {
        match (self, own.check()) {
            (Self::Peers(peers), _) => peers.report_failure(),
            (Self::Store(heartbeats), Err(failure)) => {
                heartbeats.report(own, failure);
                // Its kernels would hold the GPU for ever.
                network.break_off();
            }
            (Self::Store(_), Ok(())) => {}
        }
    }

    pub(super) fn await_exchange(
        &self,
        waiter: Waiter<'_>,
        exchange: &Completion,
    ) -> Result<(), Error> {
        let (own, start) = (waiter.own, Instant::now());
        let (mut listening, mut has_asked, mut broken) = (None, false, None::<(Error, Instant)>);
        loop {
            let (timeout, answer_time) = (waiter.timeout(), ANSWER_TIME.min(waiter.timeout() / 2));
            let step = TICK.min(timeout / 4).min(timeout.saturating_sub(start.elapsed()));
            match broken.is_none().then(|| exchange.wait_for(step)) {
                Some(Some(Ok(_))) => return Ok(()),
                Some(Some(Err(error))) => broken = Some((error, Instant::now())),
                Some(None) => {}
                None => std::thread::sleep(step / 10),
            }
            own.check()?;
            waiter.check_interrupt()?;
            let is_late = start.elapsed() >= timeout;
            let is_over =
                is_late || broken.as_ref().is_some_and(|it| it.1.elapsed() >= answer_time);
            let leaders = || other_hosts(own).map(|it| own.layout.leader(it));
            let gone = Vec::from_iter(leaders().filter_map(|it| Some((it, own.fate(it, false)?))));
            // A host may rightly go once it has sent its part, so that alone is no failure.
            if !gone.is_empty() && (is_over || broken.is_some()) {
                return Err(own.announce(own.loss(&gone)));
            }
            let (silent, why, progress): (Vec<_>, _, Vec<_>) = match self {
                Self::Peers(peers) => {
                    if !has_asked && (broken.is_some() || start.elapsed() + answer_time >= timeout)
                    {
                        has_asked = true;
                        peers.ask_leaders();
                    }
                    let answer =
                        |host| peers.progress_from(own.layout.leader(host)).filter(|_| is_over);
                    let silent = other_hosts(own).filter(|&it| answer(it).is_none()).collect();
                    (
                        silent,
                        "no answer has come from there",
                        other_hosts(own).filter_map(answer).flatten().collect(),
                    )
                }
                Self::Store(heartbeats) => {
                    let listening = listening.get_or_insert_with(|| Listening::new(own, timeout));
                    heartbeats
                        .poll(own, listening, broken.is_some())
                        .map_err(|it| own.announce(it))?;
                    let silent = other_hosts(own).filter(|&it| listening.is_silent(it)).collect();
                    (
                        silent,
                        "no answer has come from there, or its ranks have not come to this call",
                        Vec::new(),
                    )
                }
            };
            if is_over {
                let lost = (!silent.is_empty()).then(|| own.layout.lost(&silent, why));
                let cause = lost.or(broken.map(|it| it.0));
                return Err(own.announce(cause.unwrap_or_else(|| stragglers(waiter, progress))));
            }
        }
    }
}

/// The error of a timeout in which every host has answered.
fn stragglers(waiter: Waiter<'_>, mut progress: Vec<Progress>) -> Error {
    let (entered, timeout) = (waiter.own.entered(), waiter.timeout());
    progress.retain(|it| it.entered < entered || !it.can_go_on);
    progress.sort_by_key(|it| it.rank);
    if progress.is_empty() {
        return Error::System(format!(
            "every host has arrived, but the network did not carry their data within the timeout of {timeout:?}"
        ));
    }
    lateness(&progress, waiter.kind, timeout)
}
