//! Seeded fleets, in which only the cards that were made worse may be accused.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rand_distr::{Distribution, StudentT, Uniform};
use rand_pcg::Pcg64;

use crate::fleet::members::Found;
use crate::fleet::options::{Job, Options};
use crate::fleet::summary::{Figure, Runs, Summary, Unit};
use crate::fleet::suspect::Suspicion;
use crate::fleet::{cards, history};

#[derive(Clone, Copy, Debug)]
struct Model {
    hosts: usize,
    slots: usize,
    runs: usize,
    /// Of a speed in percent, and of a temperature in degrees. Hosts and days each add half as much.
    noise: f64,
    /// The share of healthy runs with ECC errors.
    errors: f64,
}

/// Percent of speed lost, degrees gained, and errors.
type Damage = fn(usize) -> [f64; 3];
const NONE: (usize, Damage) = (0, |_| [0.0; 3]);
const MOVED: usize = 0;
const UNMOVED: usize = 2;

/// Noise has heavy tails, slots differ by 2 °C each, and cards 0 and 1 change places with the
/// last two half-way.
fn simulate(
    model: Model,
    seed: usize,
    (damaged, damage): (usize, Damage),
) -> Vec<(String, Suspicion)> {
    let mut random = Pcg64::new(seed as u128, 7);
    let mut chances = Uniform::new(0.0, 1.0).unwrap().sample_iter(Pcg64::new(seed as u128, 11));
    let mut noise =
        |share: f64| share * model.noise * StudentT::new(5.0).unwrap().sample(&mut random);
    let count = model.hosts * model.slots;
    let levels: Vec<f64> = (0..count).map(|_| noise(1.0)).collect();
    let (mut judged, mut earlier) = (Runs::new(), Runs::new());
    for run in 0..model.runs {
        let day = [noise(0.5), noise(0.5)];
        for host in 0..model.hosts {
            let shared = day.map(|day| day + noise(0.5));
            let unit = |slot: usize| {
                let at = host * model.slots + slot;
                let has_moved = run >= model.runs / 2 && (at < 2 || at >= count - 2);
                let card = if has_moved { count - 1 - at } else { at };
                let [slower, hotter, errors] = if card == damaged { damage(run) } else { [0.0; 3] };
                let speed = 7.0 * (100.0 + levels[card] + shared[0] + noise(1.0) - slower);
                let heat = (60.0 + 2.0 * slot as f64 + shared[1] + noise(1.0) + hotter).round();
                let chance = chances.next().unwrap();
                let burst =
                    if chance < model.errors { (50.0 * chance / model.errors).ceil() } else { 0.0 };
                let figure = |code, label: &str, value| Figure {
                    code,
                    label: label.into(),
                    unit: "".into(),
                    value,
                };
                Unit {
                    id: format!("nvidia:{slot}").into(),
                    uuid: Some(card.to_string().into()),
                    figures: vec![
                        figure(Suspicion::Slow, "gemm", speed),
                        figure(Suspicion::Hot, "heat", heat),
                    ],
                    errors: [Some((errors + burst) as u64), None],
                    ..Unit::default()
                }
            };
            let started = Timestamp::from_second((run * 86_400 + host) as i64).ok();
            let devices = (0..model.slots).map(unit).collect();
            let summary = Summary { started, whole: true, devices, ..Summary::default() };
            let runs = if run + 1 == model.runs { &mut judged } else { &mut earlier };
            runs.push((format!("n{host}"), Arc::new(summary)));
        }
    }
    let options = Options {
        expected: Vec::new(),
        job: Job::Newest,
        stale_after: Duration::from_secs(12 * 3600),
        tolerance_percent: 10.0,
        tolerance_celsius: 10.0,
        allow: Vec::new(),
    };
    let mut found = Found::default();
    history::examine(&cards::follow(&judged, &earlier), &options, &mut found).unwrap();
    found.suspects.into_iter().map(|it| (it.uuid.unwrap(), it.code)).collect()
}

const NODE: Model = Model { hosts: 1, slots: 8, runs: 10, noise: 1.0, errors: 0.02 };

/// In how many of so many fleets a healthy card is accused.
fn false_alarms(model: Model, fleets: usize) -> usize {
    let count = (0..fleets).filter(|seed| !simulate(model, *seed, NONE).is_empty()).count();
    println!("{count} of {fleets}: {model:?}");
    count
}

#[test]
fn healthy_node_is_seldom_accused() {
    assert!(false_alarms(NODE, 100) <= 1);
}

/// Each must be found, and no other card, in four fleets of five.
fn assert_finds(model: Model, fleets: usize) {
    use Suspicion::{GatheringErrors, GettingHotter, GettingSlower};
    let cases: [((usize, Damage), _); 7] = [
        ((MOVED, |run| [1.5 * run as f64, 0.0, 0.0]), GettingSlower),
        ((MOVED, |run| [if run >= 7 { 10.0 } else { 0.0 }, 0.0, 0.0]), GettingSlower),
        ((UNMOVED, |run| [0.0, 1.5 * run as f64, 0.0]), GettingHotter),
        ((UNMOVED, |run| [0.0, if run >= 7 { 10.0 } else { 0.0 }, 0.0]), GettingHotter),
        ((MOVED, |run| [0.0, 3.0 * run as f64, 0.0]), GettingHotter),
        ((MOVED, |run| [0.0, if run >= 7 { 15.0 } else { 0.0 }, 0.0]), GettingHotter),
        ((MOVED, |run| [0.0, 0.0, run.saturating_sub(5) as f64]), GatheringErrors),
    ];
    let found = cases.map(|(damage, code)| {
        let is_found =
            |seed: &usize| simulate(model, *seed, damage) == [(damage.0.to_string(), code)];
        (0..fleets).filter(is_found).count()
    });
    println!("{found:?} of {fleets}: {model:?}");
    assert!(found.iter().all(|count| 5 * count >= 4 * fleets), "{found:?} of {fleets}");
}

#[test]
fn card_that_gets_worse_is_found_also_in_a_new_slot() {
    assert_finds(NODE, 50);
}

#[test]
fn one_bad_run_and_a_card_that_has_recovered_are_no_trend() {
    let cases: [Damage; 2] = [
        |run| if run == 9 { [30.0, 20.0, 500.0] } else { [0.0; 3] },
        |run| if (6..9).contains(&run) { [30.0, 20.0, 500.0] } else { [0.0; 3] },
    ];
    for (damage, seed) in
        cases.into_iter().flat_map(|damage| (0..20).map(move |seed| (damage, seed)))
    {
        assert_eq!(simulate(Model { errors: 0.0, ..NODE }, seed, (MOVED, damage)), []);
    }
}

#[test]
fn errors_must_grow_where_every_run_has_some() {
    let growing: Damage = |run| [0.0, 0.0, if run >= 6 { 50_000.0 } else { 0.0 }];
    let noisy = Model { errors: 1.0, hosts: 4, ..NODE };
    assert_eq!(simulate(noisy, 1, NONE), []);
    assert_eq!(
        simulate(noisy, 1, (MOVED, growing)),
        [("0".to_owned(), Suspicion::GatheringErrors)]
    );
}

mod heavy {
    use super::*;

    #[test]
    fn card_that_gets_worse_is_found_among_a_thousand() {
        assert_finds(Model { hosts: 125, ..NODE }, 20);
    }

    #[test]
    fn few_healthy_fleets_of_any_size_and_noise_have_a_suspect() {
        let sizes =
            [(1, 4, 4, 300), (1, 8, 10, 300), (1, 8, 60, 100), (16, 8, 5, 100), (125, 8, 10, 30)];
        let (mut alarms, mut total) = (Vec::new(), 0);
        for (hosts, slots, runs, fleets) in sizes {
            for (noise, errors) in [(0.5, 0.0), (1.0, 0.02), (3.0, 0.3)] {
                let count = false_alarms(Model { hosts, slots, runs, noise, errors }, fleets);
                alarms.push((count, fleets));
                total += fleets;
            }
        }
        assert!(alarms.iter().all(|(count, fleets)| 25 * count <= *fleets), "{alarms:?}");
        assert!(100 * alarms.iter().map(|it| it.0).sum::<usize>() <= total, "{alarms:?}");
    }
}
