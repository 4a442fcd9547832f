//! The body of a probe process.

use std::sync::mpsc;

use accelkit_model::{Found, Logged, Readings};
use accelkit_os::Parent;

use super::protocol::{Inquiry, Location, Reply, Request, SourceError, Wanted};
use crate::source::{Card, Cards, Wiring};
use crate::topology::{adapters, attachment};
use crate::vendors::{VENDORS, VendorSupport, support_for};
use crate::{Sysroot, display, opencl};

pub fn serve_probe(parent: &Parent) -> ! {
    Parent::leave_on_panic();
    match parent.receive() {
        Ok(Some(Request::Ask(inquiry))) => answer(parent, inquiry),
        Ok(Some(Request::Start(source, root))) => match start(&source, &Sysroot::new(&root)) {
            Ok(cards) => serve_cards(parent, cards, &Sysroot::new(root)),
            Err(error) => parent.send(&Reply::Started(Err(error))),
        },
        _ => {}
    }
    Parent::leave(0)
}

fn start(name: &str, root: &Sysroot) -> Cards {
    let mut sources = VENDORS.iter().flat_map(|vendor| vendor.sources());
    (sources.find(|source| source.name == name).ok_or(SourceError::NotInstalled)?.start)(root)
}

fn answer(parent: &Parent, inquiry: Inquiry) {
    let support = |vendor| support_for(vendor).ok_or(SourceError::NotInstalled);
    match inquiry {
        Inquiry::OpenclDevices => parent.send(&opencl::enumerate()),
        Inquiry::DisplayAdapters => parent.send(&display::adapters()),
        Inquiry::RuntimeOrder(vendor) => {
            parent.send(&support(vendor).and_then(VendorSupport::runtime_order));
        }
        Inquiry::Adapters(root) => {
            parent.send(&Ok::<_, SourceError>(adapters::read(&Sysroot::new(root))));
        }
        Inquiry::Shown(vendor) => parent.send(&support(vendor).and_then(VendorSupport::shown)),
        Inquiry::MatrixLibrary(vendor) => parent.send(&support(vendor).and_then(|support| {
            Ok(support.matrix_library().ok_or(SourceError::NotInstalled)?.library.check()?)
        })),
    }
}

fn locate(card: &dyn Card, found: &[Found], root: &Sysroot) -> Location {
    let Wiring { peer_links, own_link, bypasses_pcie } = card.wiring();
    let address = found.first().and_then(|found| found.pci);
    let mut attachment = address.map(|it| attachment::read(root, it, own_link)).unwrap_or_default();
    if bypasses_pcie || found.iter().any(|found| found.unified_memory) {
        attachment.pcie_links.clear();
    }
    (attachment, peer_links)
}

fn serve_cards(parent: &Parent, cards: Vec<Box<dyn Card>>, root: &Sysroot) -> ! {
    parent.send(&Reply::Libraries(accelkit_driver::loaded_libraries()));
    parent.send(&Reply::Started(Ok(cards.iter().map(|card| card.outline()).collect())));
    std::thread::scope(|scope| {
        let start = |(index, mut card): (usize, Box<dyn Card>)| {
            let (sender, rounds) = mpsc::channel();
            scope.spawn(move || {
                card.open();
                parent.send(&Reply::Opened(index));
                let found = card.identify();
                parent.send(&Reply::Identified(index, found.clone()));
                for (round, wanted) in rounds {
                    let readings = match wanted {
                        Wanted::Readings => card.read(round),
                        Wanted::Usage => card.read_briefly(round),
                        Wanted::Location => {
                            parent.send(&Reply::Located(index, locate(&*card, &found, root)));
                            continue;
                        }
                    };
                    let readings = readings.into_iter().map(Readings::plausible).collect();
                    parent.send(&Reply::Read { card: index, round, readings });
                }
            });
            sender
        };
        let threads: Vec<_> = cards.into_iter().enumerate().map(start).collect();
        while let Ok(Some(Request::Read { round, cards, wanted })) = parent.receive() {
            for thread in cards.into_iter().filter_map(|card| threads.get(card)) {
                thread.send((round, wanted)).logged();
            }
        }
        Parent::leave(0)
    })
}
