//! Divides a burn's time among each device's cases.

use std::collections::BTreeSet;
use std::time::Duration;

use accelkit_model::Problem;

use crate::request::Command;
use crate::workload::{Planning, Task, Workload};
use crate::workloads;

/// What is set aside for the team tests, during which every device waits or takes part.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TeamTime {
    each: Duration,
    total: Duration,
}

impl TeamTime {
    /// Each gets as much as a case of the device that has the most. `None` if there are none.
    pub(super) fn of<'a>(
        devices: impl Iterator<Item = &'a [Task]>,
        duration: Option<Duration>,
    ) -> Option<Self> {
        let (mut tests, mut most_own) = (BTreeSet::new(), 0);
        for tasks in devices {
            let runnable = || tasks.iter().filter(|task| task.is_runnable());
            tests.extend(runnable().filter(|it| it.is_teamwork).map(|it| it.workload.name()));
            most_own = runnable().filter(|task| !task.is_teamwork).count().max(most_own);
        }
        let each = duration.filter(|_| !tests.is_empty())? / (tests.len() + most_own) as u32;
        Some(Self { each, total: each * tests.len() as u32 })
    }
}

/// One device's tasks, each with its share of the time, and the warnings about them.
pub(super) fn tasks(planning: Planning<'_>, team_time: TeamTime) -> (Vec<Task>, Vec<Problem>) {
    let (request, inject) = (planning.request, planning.inject);
    let named = request.tests.iter().filter_map(|name| workloads::named(Command::Burn, name));
    let is_team = |workload: &dyn Workload| workloads::team_test(workload.name()).is_some();
    let own = named.clone().filter(|workload| !is_team(*workload));
    let cases = own.flat_map(|workload| workload.plan(&planning).cases);
    let count = cases.filter(|case| case.job.is_ok()).count().max(1) as u32;
    let share = |all: Duration| all.saturating_sub(team_time.total) / count;
    let (mut tasks, mut warnings, mut held) = (Vec::new(), Vec::new(), None);
    for workload in named {
        let is_teamwork = is_team(workload);
        let duration =
            request.duration.map(|all| if is_teamwork { team_time.each } else { share(all) });
        let planned = workload.plan(&Planning { duration, ..planning.clone() });
        warnings.extend(planned.warnings);
        for case in planned.cases {
            let both = held.zip(case.ahead_bytes).map(|(held, ahead): (u64, u64)| held + ahead);
            // Where the host is the device, its set-up would slow the load.
            let overlaps = planning.device.gpu
                && both.is_some_and(|bytes| bytes <= planning.budget.for_two_cases());
            held = case.job.is_ok().then_some(case.planned_bytes).or(held);
            tasks.push(Task {
                duration,
                inject,
                overlaps,
                is_teamwork,
                ..Task::new(workload, case)
            });
        }
    }
    (tasks, warnings)
}
