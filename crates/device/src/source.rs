//! Somewhere that cards are learnt of: a vendor's library, or the kernel's files.

use std::time::Duration;

use accelkit_model::{Code, EnvChange, Finding, Found, PciAddress, PeerLinks, Readings, Vendor};
use accelkit_os::system_log;

use crate::Sysroot;
use crate::probe::protocol::SourceError;

/// A card that answers that it is lost is asked again this much later, and only then believed.
pub(crate) const LOST_RECHECK_DELAY: Duration = Duration::from_millis(500);

/// One card, served by a thread of its own so that it can get stuck alone.
pub(crate) trait Card: Send {
    /// What is known without touching the card. It stands for one that never answers.
    fn outline(&self) -> Vec<Found>;

    /// May take as long as starting a library.
    fn open(&mut self) {}

    fn identify(&mut self) -> Vec<Found>;

    /// One for each entry that `identify` returned. Cards that share work do it once a `round`.
    fn read(&mut self, round: u64) -> Vec<Readings>;

    /// As `read`, but only memory and processes are needed.
    fn read_briefly(&mut self, round: u64) -> Vec<Readings> {
        self.read(round)
    }

    fn wiring(&self) -> Wiring {
        Wiring::default()
    }
}

/// A card of which a source knows only what never changes.
pub(crate) struct FixedCard {
    pub found: Found,
    pub readings: Readings,
}

impl FixedCard {
    pub(crate) fn boxed(self) -> Box<dyn Card> {
        Box::new(self)
    }
}

impl Card for FixedCard {
    fn outline(&self) -> Vec<Found> {
        vec![self.found.clone()]
    }

    fn identify(&mut self) -> Vec<Found> {
        self.outline()
    }

    fn read(&mut self, _round: u64) -> Vec<Readings> {
        vec![self.readings.clone()]
    }
}

/// What a source knows of a card's links, beyond what the kernel's PCIe tree shows.
#[derive(Default)]
pub(crate) struct Wiring {
    pub peer_links: Vec<PeerLinks>,
    /// The PCIe readings of its own link.
    pub own_link: Readings,
    /// Its traffic with the host goes over NVLink-C2C or xGMI.
    pub bypasses_pcie: bool,
}

pub(crate) type Cards = Result<Vec<Box<dyn Card>>, SourceError>;

#[derive(Debug)]
pub(crate) struct Source {
    /// Unique, since a probe is told it.
    pub name: &'static str,
    /// It adds to the cards that another source lists, and its silence is no sign of a sick card.
    pub is_supplement: bool,
    /// Its cards may lack a PCI address, so they are told apart by UUID.
    pub goes_by_uuid: bool,
    /// Whether to start it although the bus shows no card of its vendor's. A library may work where
    /// the kernel shows nothing, as in WSL2 and some sandboxes.
    pub may_work_off_the_bus: fn(&Sysroot) -> bool,
    pub environment: fn() -> EnvChange,
    /// Only a probe process calls this.
    pub start: fn(&Sysroot) -> Cards,
    pub explain: fn(&FailedSource<'_>) -> Option<Finding>,
}

impl Source {
    pub(crate) const fn new(
        name: &'static str,
        start: fn(&Sysroot) -> Cards,
        explain: fn(&FailedSource<'_>) -> Option<Finding>,
    ) -> Self {
        Self {
            name,
            is_supplement: false,
            goes_by_uuid: false,
            may_work_off_the_bus: |_| false,
            environment: EnvChange::default,
            start,
            explain,
        }
    }

    pub(crate) fn key(&self, position: usize, found: &Found) -> Key {
        match (&found.uuid, self.goes_by_uuid) {
            (_, false) => Key::Place(found.pci, found.unit),
            (Some(uuid), true) => Key::Uuid(uuid.clone()),
            (None, true) => Key::Position(self.name, position),
        }
    }
}

/// How a device is recognised in what a probe reports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Uuid(String),
    /// In the list of the source with this name.
    Position(&'static str, usize),
    Place(Option<PciAddress>, Option<u32>),
}

/// A source that has no cards to show.
pub(crate) struct FailedSource<'a> {
    pub vendor: Vendor,
    pub error: &'a SourceError,
    /// The vendor's kernel driver has a card.
    pub driven: bool,
    pub root: &'a Sysroot,
}

impl FailedSource<'_> {
    /// A warning that `library` could not be read, unless it is merely absent.
    pub(crate) fn broken(&self, library: &str, consequence: &str) -> Option<Finding> {
        let cause = match self.error {
            SourceError::Failed(_, cause) if self.driven => cause,
            SourceError::Broken(cause) => cause,
            SourceError::Failed(..) | SourceError::NotInstalled => return None,
        };
        let message = format!("{library} could not be read, so {consequence}: {cause}");
        let remedy = format!(
            "See {}, and reinstall {}'s driver and libraries.",
            system_log!(),
            self.vendor.title()
        );
        Some(Finding::warning(Code::LibraryBroken, message, remedy))
    }

    pub(crate) fn kernel_unreadable(&self) -> Option<Finding> {
        Some(self.broken("the kernel's files", "GPUs may be missing")?.error_if(true))
    }
}
