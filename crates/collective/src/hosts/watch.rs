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
/// However short the timeout, a host is not taken for lost sooner than this after being asked.
const SHORTEST_ANSWER_TIME: Duration = Duration::from_secs(2);

/// How a leader learns of the others.
#[derive(Debug)]
pub(crate) enum Witness {
    Peers(Arc<Peers>),
    Store(Heartbeats),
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
        let (mut listening, mut asked, mut broken) = (None, None::<Instant>, None);
        loop {
            let left = waiter.timeout().saturating_sub(start.elapsed());
            let step = if left.is_zero() || broken.is_some() { TICK / 10 } else { TICK.min(left) };
            match broken.is_none().then(|| exchange.wait_for(step)) {
                Some(Some(Ok(_))) => return Ok(()),
                Some(Some(Err(error))) => broken = Some(error),
                Some(None) => {}
                None => std::thread::sleep(step),
            }
            own.check()?;
            waiter.check_interrupt()?;
            let left = waiter.timeout().saturating_sub(start.elapsed());
            let is_near = broken.is_some() || left <= ANSWER_TIME.min(waiter.timeout() / 2);
            if let Self::Store(heartbeats) = self {
                let listening =
                    listening.get_or_insert_with(|| Listening::new(own, waiter.timeout()));
                heartbeats.poll(own, listening, is_near).map_err(|it| own.announce(it))?;
            }
            if !is_near {
                // The timeout may have been raised.
                asked = None;
                continue;
            }
            let since_asked = asked.get_or_insert_with(|| self.ask()).elapsed();
            if !left.is_zero() && broken.is_none() {
                continue;
            }
            // A host may rightly go once it has sent its part, so that counts only now.
            let leaders = own.other_leaders();
            let gone = Vec::from_iter(leaders.filter_map(|it| Some((it, own.fate(it, false)?))));
            if !gone.is_empty() {
                return Err(own.announce(own.loss(&gone)));
            }
            let heard = |host| match self {
                Self::Peers(peers) => peers.progress_from(own.layout.leader(host)),
                Self::Store(_) => {
                    listening.as_ref().is_some_and(|it| !it.is_silent(host)).then(Vec::new)
                }
            };
            let silent = Vec::from_iter(own.other_hosts().filter(|&it| heard(it).is_none()));
            let needed = if broken.is_some() { ANSWER_TIME } else { SHORTEST_ANSWER_TIME };
            if since_asked < needed && (broken.is_some() || !silent.is_empty()) {
                continue;
            }
            let lost =
                (!silent.is_empty()).then(|| own.layout.lost(&silent, self.meaning_of_silence()));
            let late =
                || stragglers(waiter, own.other_hosts().filter_map(heard).flatten().collect());
            return Err(own.announce(lost.or(broken).unwrap_or_else(late)));
        }
    }

    fn ask(&self) -> Instant {
        if let Self::Peers(peers) = self {
            peers.ask_leaders();
        }
        Instant::now()
    }

    fn meaning_of_silence(&self) -> &'static str {
        match self {
            Self::Peers(_) => "no answer has come from there",
            Self::Store(_) => {
                "no answer has come from there, or its ranks have not come to this call"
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
