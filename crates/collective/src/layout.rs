//! Which ranks share a host. A rank's seat is its place on its host, and seat 0 is the leader.

use std::collections::HashMap;

use crate::Error;
use crate::error::named;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub name: String,
    /// By seat.
    pub ranks: Vec<usize>,
    /// The ranks on the hosts before it.
    pub first: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// In the order of their leaders.
    pub hosts: Vec<Host>,
    /// Each rank's host and seat.
    places: Vec<(usize, usize)>,
    pub most_seats: usize,
}

impl Layout {
    /// From each rank's domain of shared memory, and its host's name.
    pub fn new<'a>(ranks: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut hosts, mut known) = (Vec::<Host>::new(), HashMap::new());
        let places = Vec::from_iter(ranks.enumerate().map(|(rank, (domain, name))| {
            let host = *known.entry(domain).or_insert_with(|| {
                hosts.push(Host { name: name.to_owned(), ranks: Vec::new(), first: 0 });
                hosts.len() - 1
            });
            hosts[host].ranks.push(rank);
            (host, hosts[host].ranks.len() - 1)
        }));
        for at in 1..hosts.len() {
            hosts[at].first = hosts[at - 1].first + hosts[at - 1].ranks.len();
        }
        let most_seats = hosts.iter().map(|it| it.ranks.len()).max().unwrap_or(0);
        Self { hosts, places, most_seats }
    }

    pub fn size(&self) -> usize {
        self.places.len()
    }

    pub fn host_of(&self, rank: usize) -> usize {
        self.places[rank].0
    }

    pub fn seat_of(&self, rank: usize) -> usize {
        self.places[rank].1
    }

    /// Its place when the ranks are listed host by host.
    pub fn position(&self, rank: usize) -> usize {
        self.hosts[self.host_of(rank)].first + self.seat_of(rank)
    }

    pub fn hosts_but(&self, host: usize) -> impl Iterator<Item = usize> + use<> {
        (0..self.hosts.len()).filter(move |&it| it != host)
    }

    pub fn leader(&self, host: usize) -> usize {
        self.hosts[host].ranks[0]
    }

    pub fn lost(&self, hosts: &[usize], why: &str) -> Error {
        let hosts = || hosts.iter().map(|&it| &self.hosts[it]);
        let names = Vec::from_iter(hosts().map(|it| format!("{} ({})", it.name, named(&it.ranks))));
        let (noun, verb) = if names.len() == 1 { ("host", "was") } else { ("hosts", "were") };
        Error::HostLost {
            ranks: hosts().flat_map(|it| it.ranks.clone()).collect(),
            what: format!("{noun} {} {verb} lost: {why}", names.join(", ")),
        }
    }
}
