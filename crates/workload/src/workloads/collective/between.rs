//! This node's part in the job's rounds of pairs of nodes.

use std::io;
use std::path::Path;
use std::time::Duration;

use accelkit_compute::Ccl;
use accelkit_model::{Code, Network, NodePair, Problem};
use accelkit_os::host_name;
use accelkit_worker::JobNodes;

use super::adapters;
use super::communicators::{Communicators, Failure, Layout, Report, Script};
use super::figures::Times;
use super::leader::Leader;
use super::messages::{Answer, Ending, Ids, Node, Pairing, Plan};
use super::network_verdict::{self, Ended};
use super::orders::{NAME, cases, least_advanced};
use super::search::Trial;
use super::within::{self, Group};
use crate::Request;
use crate::runner::encoded::Encoded;
use crate::team::{Meeting, Rendezvous, Team, Waits};

const LARGEST: usize = 64 << 20;
/// The first is not timed. Both nodes must make the same calls, so time does not decide.
const PASSES: usize = 6;
/// A launcher starts its tasks within this time of each other.
const START_SKEW: Duration = Duration::from_secs(10);

/// For the start of a burn. `None` unless the test is to run in a job of several nodes.
pub(crate) fn announce(
    request: &Request,
    output_folder: Option<&Path>,
) -> Option<Result<Rendezvous, Problem>> {
    request.tests.iter().find(|test| *test == NAME)?;
    Some(JobNodes::find().transpose()?.and_then(|job| {
        let folder = request.rendezvous.as_deref().or(output_folder).ok_or_else(|| {
            let message = "the job's nodes have no folder to meet in, so collectives between them were not tested";
            Problem::new(Code::NodeAbsent, message, network_verdict::FOR_A_FOLDER)
        })?;
        Rendezvous::announce(job, folder)
    }))
}

/// `group` is `None` if the node's own collectives have already gone wrong.
pub(super) fn test(team: &mut Team<'_, '_>, group: Option<&Group>) {
    let Some(rendezvous) = team.machine.rendezvous else { return };
    if let Some(group) = group {
        let ended = match rendezvous {
            Ok(place) => take_part(team, group, place)
                .unwrap_or_else(|it| Ended::Untested(place.problem(&it))),
            Err(problem) => Ended::Untested(problem.clone()),
        };
        network_verdict::judge(team, group, ended);
    }
    rendezvous.iter().for_each(Rendezvous::withdraw);
}

fn goes_on(team: &Team<'_, '_>, group: &Group) -> bool {
    !team.is_interrupted() && !group.members.iter().any(|&member| team.is_stopped(member))
}

fn pause(team: &mut Team<'_, '_>, group: &Group) -> bool {
    team.attend(&mut []);
    goes_on(team, group)
}

/// The library's version, if it starts. One device alone has not tried it yet.
fn version(team: &mut Team<'_, '_>, group: &Group) -> Option<String> {
    let devices = Vec::from_iter(group.ids(team));
    if let Some(tried) = team.findings.collectives.iter().find(|it| it.devices == devices) {
        return Some(tried.library.clone());
    }
    let script = Script { library: group.library, seed: 0, cases: &cases(&[0], 1), injects: false };
    let started = Communicators::start(team, &script, vec![Layout::local(&group.members)]);
    let started = started.map_err(|failure| within::not_started(team, group, failure)).ok()?;
    let details = group.details(&started.version, "with other nodes".to_owned());
    team.stats(group.members[0]).details = Some(Encoded::of(&details));
    Some(details.library)
}

fn take_part(team: &mut Team<'_, '_>, group: &Group, place: &Rendezvous) -> io::Result<Ended> {
    let Some(library) = version(team, group) else { return Ok(Ended::Withdrawn) };
    let (request, first) = (team.machine.request, team.members[group.members[0]]);
    let own = Node {
        host: host_name(),
        kind: format!("{library}, {} of {}", group.members.len(), first.device.name),
        largest: group.largest.min(LARGEST),
        seed: request.seed(),
        adapters: match group.library {
            Ccl::Oneccl => Vec::new(),
            _ => adapters::of(group.ids(team), team.machine.topology),
        },
    };
    let node = team.machine.settings.start_timeout.max(request.stall_timeout.unwrap_or_default());
    let marker = if network_verdict::is_asked(team) { node } else { START_SKEW.min(node) };
    team.step("the meeting of the job's nodes");
    let meeting = place.meet(&own, Waits { marker, node }, &mut || pause(team, group))?;
    let Some(meeting) = meeting else { return Ok(Ended::Alone) };
    let network = Network {
        id: format!("{:016x}", meeting.id),
        nodes: place.job.nodes,
        met: meeting.nodes.len() as u32,
        ..Network::default()
    };
    team.findings.network = Some(network);
    let ending = rounds(team, group, &meeting)?;
    Ok(ending.map_or(Ended::CutShort, |ending| Ended::Concluded(place.job.rank, ending)))
}

/// `None` if the leader has gone, or this node has had to leave.
fn rounds(
    team: &mut Team<'_, '_>,
    group: &Group,
    meeting: &Meeting<'_, Node>,
) -> io::Result<Option<Box<Ending>>> {
    let rank = meeting.job().rank;
    let mut leader = (meeting.leader == rank).then(|| Leader::new(&meeting.nodes, meeting.job()));
    for round in 1.. {
        let (plans, answers) = (format!("plan{round}"), format!("answer{round}"));
        if let Some(leader) = &mut leader {
            meeting.post(&plans, &leader.plan(meeting.id))?;
        }
        let pairings = match meeting.receive(&plans, meeting.leader, &mut || pause(team, group)) {
            Some(Plan::Round(pairings)) => pairings,
            Some(Plan::End(ending)) => {
                leader.inspect(|it| meeting.see_off(&it.present, &mut || pause(team, group)));
                return Ok(Some(ending));
            }
            None => break,
        };
        if let Some(pairing) = pairings.iter().find(|it| it.nodes.contains(&rank)) {
            match pair(team, group, meeting, (round, pairing))? {
                Some(answer) => meeting.post(&answers, &answer)?,
                None => break,
            }
        }
        if let Some(leader) = &mut leader {
            let nodes = pairings.iter().flat_map(|pairing| pairing.nodes);
            leader.take(&pairings, &meeting.gather(&answers, nodes, &mut || pause(team, group)));
        }
        if !goes_on(team, group) {
            break;
        }
    }
    Ok(None)
}

/// `None` if this node can go on no longer, for a cause that is not the network's.
fn pair(
    team: &mut Team<'_, '_>,
    group: &Group,
    meeting: &Meeting<'_, Node>,
    (round, pairing): (u32, &Pairing),
) -> io::Result<Option<Answer>> {
    let side = usize::from(pairing.nodes[1] == meeting.job().rank);
    let (own, partner) = (&meeting.nodes[&pairing.nodes[side]], pairing.nodes[1 - side]);
    let whole = Layout {
        first_rank: side * group.members.len(),
        ranks: 2 * group.members.len(),
        ..Layout::local(&group.members)
    };
    let rail = |&at: &usize| {
        let (members, adapter) = (vec![group.members[at]], own.adapters[at].clone());
        Layout { members, first_rank: side, ranks: 2, adapter }
    };
    let layouts = if pairing.rails.is_empty() {
        vec![whole]
    } else {
        pairing.rails.iter().map(rail).collect()
    };
    // One size for all pairs of a kind, so that their speeds can be compared.
    let alike = meeting.nodes.values().filter(|node| node.kind == own.kind);
    let size = alike.map(|node| node.largest).min().unwrap_or(own.largest);
    let seed = meeting.nodes[&pairing.nodes[0]].seed.wrapping_add(round.into());
    let cases = &cases(&[size], layouts[0].ranks);
    let script = Script { library: group.library, seed, cases, injects: false };
    let (host, topic) = (&meeting.nodes[&partner].host, format!("ids{round}"));
    team.step(&format!("collectives with {host}"));

    let started = Communicators::start(team, &script, layouts.clone());
    meeting.post(&topic, &started.as_ref().ok().map(Communicators::ids))?;
    let Ok(mut ranks) = started.map_err(|it| within::not_started(team, group, it)) else {
        return Ok(None);
    };
    let mut idle = || {
        ranks.idle(team);
        goes_on(team, group)
    };
    let Some(ids) = meeting.receive::<Ids>(&topic, partner, &mut idle).flatten() else {
        return Ok(Some(Answer::Alone));
    };
    ranks.add_ids(ids);
    let mut trials = Vec::new();
    for (layout, report) in layouts.into_iter().zip(ranks.run(team, PASSES)) {
        if report.is_stopped() {
            return Ok(None);
        }
        let (symptom, mut times) = (report.symptom(), Times::new(cases, layout.ranks));
        if symptom.is_none() {
            times.add(&report.tallies);
            layout.members.iter().zip(&report.tallies).for_each(|(&member, tally)| {
                team.stats(member).checked += tally.checked();
            });
        }
        // Staged data is as slow as the host is busy.
        let speed = times.best_of_last().filter(|_| group.library != Ccl::Oneccl);
        trials.push(symptom.map_or(Trial::Right(speed), Trial::Broken));
        let record = NodePair {
            round,
            partner: host.clone(),
            ranks: layout.ranks as u32,
            fault: fault_of(team, &layout, &report),
            wrong: report.tallies.iter().map(|tally| tally.wrong()).sum(),
            adapter: layout.adapter,
            figures: times.figures(),
        };
        team.findings.network.get_or_insert_default().pairs.push(record);
    }
    Ok(Some(Answer::Tried(trials)))
}

fn fault_of(team: &Team<'_, '_>, layout: &Layout, report: &Report) -> Option<String> {
    let name = |at: usize| {
        format!("rank {} ({})", layout.first_rank + at, team.members[layout.members[at]].device.id)
    };
    let places = || report.tallies.iter().enumerate();
    let wrong = places()
        .find_map(|(at, it)| Some(format!("on {}, {}", name(at), it.first_wrong.as_ref()?)));
    wrong.or_else(|| match report.failure.as_ref()? {
        Failure::Stopped => None,
        Failure::Broke(all) => {
            all.first().map(|(at, it)| format!("on {}, {}", name(*at), it.message))
        }
        Failure::NotReady(at, problem) | Failure::Refused(at, problem) => {
            Some(format!("on {}, {}", name(*at), problem.message))
        }
        Failure::Hang(how) => {
            let stuck = Vec::from_iter(least_advanced(&report.tallies).into_iter().map(name));
            Some(format!("a collective hung ({how}), and {} did not get past it", stuck.join(", ")))
        }
    })
}
