//! What the tests between nodes mean for this node's run.
//!
//! Only a node that explains bad pairs fails. Where nobody asked for these tests, nodes that cannot
//! meet or reach each other keep the verdicts that they would have had alone.

use accelkit_model::{Action, Code, Network, NetworkSuspect, Owner, Problem, shortened};
use accelkit_os::host_name;

use super::messages::Ending;
use super::search::Symptom;
use super::within::{Group, not_applicable, not_reached};
use crate::team::Team;

/// A node's file keeps so many of the job's suspects, and all that concern itself.
const MOST_SUSPECTS: usize = 32;

pub(super) const FOR_A_FOLDER: &str =
    "Give all nodes the same shared folder, with -o or --rendezvous.";
const FOR_A_NODE: &str = "Check its network cards, their cables and their switch ports, and \
     `ibstat` or `ethtool` for a link that is down or slow.";
const FOR_A_CARD: &str = "Check that card, its cable and its switch port.";
const FOR_A_ROUTE: &str =
    "Run these nodes again among others, and look at the switches between them.";
const FOR_A_JOB: &str = "Check the network and the library's settings for it, such as \
     NCCL_SOCKET_IFNAME and NCCL_IB_HCA. A third node helps to tell which is at fault.";

pub(super) enum Ended {
    /// Its devices' results say why.
    Withdrawn,
    Untested(Problem),
    Alone,
    CutShort,
    /// With this node's rank.
    Concluded(u32, Box<Ending>),
}

/// By naming the test or a rendezvous, and not by `--full` alone.
pub(super) fn is_asked(team: &Team<'_, '_>) -> bool {
    !team.members[0].task.is_optional || team.machine.request.rendezvous.is_some()
}

/// There is no pass if these tests were asked for, and otherwise only a note.
fn untested(team: &mut Team<'_, '_>, group: &Group, problem: Problem) {
    if let [only] = group.members[..]
        && !team.stats(only).completed
    {
        team.stats(only).problem.get_or_insert(not_applicable(&problem.message));
    }
    let is_asked = is_asked(team);
    (if is_asked { &mut team.findings.problems } else { &mut team.findings.notes }).push(problem);
}

pub(super) fn judge(team: &mut Team<'_, '_>, group: &Group, ended: Ended) {
    // Whatever became of the search, wrong answers that no suspect explains leave no pass.
    let suspects = match &ended {
        Ended::Concluded(_, ending) => &ending.network.suspects[..],
        _ => &[],
    };
    let is_explained = |partner: &String| {
        let mut hosts = suspects.iter().flat_map(|suspect| &suspect.hosts);
        hosts.any(|host| host == partner || *host == host_name())
    };
    let mut pairs = team.findings.network.iter().flat_map(|network| &network.pairs);
    if let Some(pair) = pairs.find(|pair| pair.wrong > 0 && !is_explained(&pair.partner)) {
        let message = format!("collectives with {} gave wrong answers", pair.partner);
        let problem = Problem::new(Code::BadNetwork, message, FOR_A_ROUTE);
        team.findings.problems.push(problem.triaged(Owner::Link, Action::Rerun));
    }
    let absent = |message: &str, remedy| Problem::new(Code::NodeAbsent, message, remedy);
    let problem = match ended {
        Ended::Concluded(rank, ending) => return concluded(team, group, rank, *ending),
        Ended::Withdrawn => return,
        _ if team.is_interrupted() => return,
        Ended::Untested(problem) => problem,
        Ended::Alone => absent(
            "no other node of the job came, so collectives between nodes were not tested",
            FOR_A_FOLDER,
        ),
        Ended::CutShort => absent(
            "the collectives between nodes ended early, since this node or the one that led them left",
            "See the first node's result, and run it again.",
        ),
    };
    untested(team, group, problem);
}

/// The failure of this node, which explains bad pairs.
fn named(team: &Team<'_, '_>, suspect: &NetworkSuspect, symptom: Symptom) -> Problem {
    let pairs = team.findings.network.iter().flat_map(|network| &network.pairs);
    let mut pairs = pairs.filter(|pair| (pair.wrong > 0) == (symptom == Symptom::Wrong));
    let seen =
        pairs.find_map(|it| Some(format!("; in round {}, {}", it.round, it.fault.as_ref()?)));
    let (cards, remedy) = match &suspect.adapters[..] {
        [] => (String::new(), FOR_A_NODE),
        some => {
            (format!("; of its network cards, {} did so alone too", some.join(", ")), FOR_A_CARD)
        }
    };
    // `--allow` cannot excuse a wrong answer or a hang.
    let code = match (team.machine.request.policy.allow.contains(&Code::BadNetwork), symptom) {
        (true, Symptom::Wrong) => Code::WrongCollective,
        (true, Symptom::Hang) => Code::CollectiveHang,
        _ => Code::BadNetwork,
    };
    Problem::new(code, format!("{}{cards}{}", suspect.reason, seen.unwrap_or_default()), remedy)
}

fn concluded(team: &mut Team<'_, '_>, group: &Group, rank: u32, ending: Ending) {
    let Ending { network, symptoms, tested } = ending;
    if let (Some(true), &[only]) = (tested.get(&rank), &group.members[..]) {
        team.stats(only).completed = true;
    }
    let is_any_right = tested.values().any(|is_right| *is_right);
    let own = network.suspects.iter().zip(&symptoms).filter(|(_, (ends, _))| ends.contains(&rank));
    for (suspect, (ends, symptom)) in own {
        let doubt = |remedy, owner| {
            Problem::new(Code::BadNetwork, &suspect.reason, remedy).triaged(owner, Action::Rerun)
        };
        match (ends.len(), symptom) {
            (1, _) => {
                let failure = named(team, suspect, *symptom);
                team.findings.failures.push(failure);
            }
            (_, Symptom::Slow) => team.findings.notes.push(doubt(FOR_A_ROUTE, Owner::Link)),
            (_, Symptom::Wrong) => team.findings.problems.push(doubt(FOR_A_ROUTE, Owner::Link)),
            _ if is_any_right => untested(team, group, doubt(FOR_A_ROUTE, Owner::Link)),
            _ => untested(team, group, doubt(FOR_A_JOB, Owner::Setup)),
        }
    }
    match (tested.get(&rank), &group.members[..]) {
        (Some(false), &[only]) => {
            let message = "none of its collectives with other nodes was right";
            team.stats(only).problem.get_or_insert(not_reached(message));
        }
        (Some(_), _) => {}
        (None, _) => {
            let message = "no other node of the job has the same devices and library, and stayed";
            let remedy = "Run it on nodes that are alike.";
            untested(team, group, Problem::new(Code::NodeAbsent, message, remedy));
        }
    }
    if !network.absent.is_empty() {
        let names = shortened(&network.absent.join(", "), 200);
        let message = format!("the collectives between nodes went without {names}");
        let problem = Problem::new(Code::NodeAbsent, message, "See the results of those nodes.");
        let is_asked = is_asked(team);
        (if is_asked { &mut team.findings.warnings } else { &mut team.findings.notes })
            .push(problem);
    }
    let pairs = team.findings.network.take().map(|own| own.pairs).unwrap_or_default();
    let all = network.suspects.iter().zip(symptoms).enumerate();
    let kept = all.filter(|(at, (_, (ends, _)))| *at < MOST_SUSPECTS || ends.contains(&rank));
    let suspects = kept.map(|(_, (suspect, _))| suspect.clone()).collect();
    team.findings.network = Some(Network { pairs, suspects, ..network });
}
