//! From a roster to a rank's hold on its group, and its ways to the other hosts.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use accelkit_driver::ccl::UniqueId;
use accelkit_driver::gpu::Card;

use crate::hosts::{Areas, Heartbeats, Hosts, Peers, VendorNetwork, Witness};
use crate::rank::Rank;
use crate::segment::Segment;
use crate::{Error, Interrupt, Network, Roster, Store, VendorLibrary};

const PRIORITY_VARIABLES: [&str; 2] = ["TORCH_NCCL_HIGH_PRIORITY", "TORCH_XCCL_HIGH_PRIORITY"];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub is_high_priority_stream: bool,
    /// For each wait on other ranks.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { is_high_priority_stream: false, timeout: Duration::from_secs(1800) }
    }
}

impl Options {
    /// By the option or by one of torch's variables, which are read as torch reads them.
    pub fn wants_high_priority(self) -> bool {
        let is_on = |name| {
            let value = std::env::var(name).unwrap_or_default().to_lowercase();
            matches!(value.trim(), "1" | "y" | "yes" | "t" | "true")
        };
        self.is_high_priority_stream || PRIORITY_VARIABLES.into_iter().any(is_on)
    }
}

/// What carries a group between its hosts. All ranks must name the same kind.
#[derive(Debug)]
pub enum Carrier {
    /// It joins all ranks.
    Network(Arc<dyn Network>),
    /// It joins the leaders, which each need a card. It takes no sends and receives.
    Vendor(VendorLibrary, Option<Arc<Card>>),
}

/// What a group may use besides shared memory.
#[derive(Default)]
pub struct Libraries {
    /// All ranks must name it alike, and each needs a GPU of its own. Nothing is loaded until all
    /// of them make a collective on their GPUs' memory.
    pub for_gpus: Option<VendorLibrary>,
    /// With the store that the roster was gathered in.
    pub between_hosts: Option<(Carrier, Arc<dyn Store>)>,
}

impl std::fmt::Debug for Libraries {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Libraries({:?}, {:?})",
            self.for_gpus,
            self.between_hosts.as_ref().map(|it| &it.0)
        )
    }
}

pub(crate) struct Formed {
    pub own: Arc<Rank>,
    pub hosts: Option<Hosts>,
    pub peers: Option<Arc<Peers>>,
}

fn seat(roster: &Roster, segment: Segment, options: Options) -> Result<Arc<Rank>, Error> {
    let (layout, rank) = (roster.layout.clone(), roster.rank);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let own = Rank {
        is_crowded: segment.size() > cores,
        segment,
        rank,
        seat: layout.seat_of(rank),
        processes: roster.members.iter().map(|it| it.process).collect(),
        fates: roster.members.iter().map(|_| std::sync::OnceLock::new()).collect(),
        layout,
        timeout_nanos: 0.into(),
        is_urgent: options.wants_high_priority(),
    };
    own.set_timeout(options.timeout);
    // Two groups with one rank would write the same slots at once.
    if own.own_seat().is_taken.swap(1, SeqCst) != 0 {
        return Err(Error::Invalid("a roster forms only one group".to_owned()));
    }
    Ok(Arc::new(own))
}

pub(crate) fn form(
    roster: &Roster,
    options: Options,
    between_hosts: Option<(Carrier, Arc<dyn Store>)>,
    interrupt: Interrupt<'_>,
) -> Result<Formed, Error> {
    let layout = &roster.layout;
    if layout.hosts.len() == 1 {
        return Ok(Formed {
            own: seat(roster, roster.segment()?, options)?,
            hosts: None,
            peers: None,
        });
    }
    let far =
        || Error::Elsewhere((0..layout.size()).filter(|&it| layout.host_of(it) != 0).collect());
    let (carrier, store) = between_hosts.ok_or_else(far)?;
    let waiting = (&*store, options.timeout, interrupt);
    let (segment, areas) = roster.memory_of_host(Areas::bytes(layout), waiting)?;
    let (own, areas) = (seat(roster, segment, options)?, Areas::new(areas, layout));
    let (network, peers) = match carrier {
        Carrier::Network(network) => {
            let peers = Arc::new(Peers::new(own.clone(), network.clone()));
            ((own.seat == 0).then(|| (network, Witness::Peers(peers.clone()))), Some(peers))
        }
        Carrier::Vendor(..) if own.seat != 0 => (None, None),
        Carrier::Vendor(library, card) => {
            let card = card.ok_or_else(|| Error::Invalid("a leader needs a GPU".to_owned()))?;
            let failed =
                |error| Error::System(format!("{} did not start: {error}", library.name()));
            let make = || library.unique_id(&card).map(|it| it.0).map_err(failed);
            let id = UniqueId(roster.hand_out("library", 0, make, waiting)?);
            let network = VendorNetwork::new((library, card.clone()), layout, own.host(), id);
            let witness = Witness::Store(Heartbeats { store, prefix: roster.prefix().to_owned() });
            (Some((Arc::new(network) as Arc<dyn Network>, witness)), None)
        }
    };
    Ok(Formed { hosts: Some(Hosts::new(&own, areas, network)), own, peers })
}
