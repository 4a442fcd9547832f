//! Turns a request into each device's jobs, refusing what cannot work before anything starts.

use std::time::{Duration, Instant};

use accelkit_compute::{Capabilities, Precision, Target};
use accelkit_device::{Inventory, SelectError, Selection, Settings};
use accelkit_health::{Neighbours, fabric_manager};
use accelkit_model::{Code, Device, DeviceId, Finding, Problem, Run, RunSettings, Severity, names};
use accelkit_os::this_host;

use super::census;
use super::shares::{TeamTime, tasks};
use crate::budget::MemoryBudget;
use crate::request::Command;
use crate::runner::placement::{Placement, capabilities_all};
use crate::workload::{Blocked, Planning, Task};
use crate::{Injection, Request, workloads};

const DEFAULT_DURATION: Duration = Duration::from_secs(60);

fn tests() -> impl Iterator<Item = &'static str> {
    workloads::of(Command::Burn).map(|workload| workload.name())
}

/// With its duration and tests decided.
fn settled(request: Request) -> Result<Request, Problem> {
    let mut request = request.settled();
    request.policy.check()?;
    request.duration =
        request.duration.or(request.iterations.is_none().then_some(DEFAULT_DURATION));
    if request.full && request.is_plain() {
        request.precisions = None;
    }
    if request.tests.is_empty() {
        let usual: &[&str] = if request.full { &["memory", "gemm"] } else { &["gemm"] };
        let team = workloads::team_tests().filter(|_| request.full).map(|test| test.name());
        request.tests = usual.iter().copied().chain(team).map(str::to_owned).collect();
    }
    request.tests.sort_by_key(|name| workloads::team_test(name).is_some());
    if let Some(unknown) = request.tests.iter().find(|name| tests().all(|known| known != *name)) {
        let remedy = format!("Choose from {}.", tests().collect::<Vec<_>>().join(", "));
        return Err(Problem::new(Code::Usage, format!("{unknown:?} is not a test"), remedy));
    }
    let holds = request.retention.is_some_and(|time| !time.is_zero());
    if holds && !request.tests.iter().any(|name| name == "memory") {
        let message = "--retention is for the memory test, which is not being run";
        return Err(Problem::new(Code::Usage, message, "Add it to --tests, or drop --retention."));
    }
    if request.rendezvous.is_some() && !request.tests.iter().any(|name| name == "collective") {
        let message = "--rendezvous is for the collective test, which is not being run";
        return Err(Problem::new(Code::Usage, message, "Add it to --tests, or drop --rendezvous."));
    }
    for (precision, _) in &request.floors {
        let is_run =
            |named| request.wanted().is_none_or(|all| all.iter().any(|one| one.may_be(named)));
        if !request.tests.iter().any(|name| name == "gemm") || !precision.is_none_or(is_run) {
            let what = precision.map_or("gemm", Precision::name);
            let message = format!("--min-tflops sets a floor for {what}, which is not being run");
            return Err(Problem::new(
                Code::Usage,
                message,
                "Add it to -p or --tests, or drop the floor.",
            ));
        }
    }
    Ok(request)
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) request: Request,
    /// Starting the runtimes to plan is a part of the run.
    pub(super) began: Instant,
    inject: Option<(Injection, DeviceId)>,
    pub(super) devices: Vec<DevicePlan>,
    pub(super) warnings: Vec<Problem>,
    pub(super) problems: Vec<Problem>,
    pub(super) failures: Vec<Problem>,
}

#[derive(Debug)]
pub(super) struct DevicePlan {
    /// With its readings from before the run.
    pub device: Device,
    /// How many parts its card is split into.
    pub parts: usize,
    pub neighbours: Neighbours,
    pub placement: Placement,
    /// One for each result, in the order asked for.
    pub tasks: Vec<Task>,
    /// Whether `-p fastest` would run on matrix units.
    pub has_matrix_units: bool,
    /// What `doctor` says of it.
    pub findings: Vec<Finding>,
}

impl Plan {
    /// Chooses the devices, and starts their runtimes to learn what each can do.
    pub fn new(
        request: Request,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Self, SelectError> {
        let (began, names_tests) = (Instant::now(), !request.tests.is_empty());
        let request = settled(request).map_err(SelectError::Request)?;
        let asked = inventory.select(&request.devices, |_| true);
        let chosen = asked.as_ref().map_or(&[][..], |asked| &asked.devices);
        let missing = census::shortfall(census::cards(inventory, chosen), request.expect);
        // A missing card is a failure even if it leaves nothing to test, and no CPU stands in.
        let fell_back = names(&request.devices).is_empty() && !chosen.iter().any(|it| it.gpu);
        let mut plan = if missing.is_some() && (asked.is_err() || fell_back) {
            let left_out = asked.err().map(SelectError::into_problem).into_iter().collect();
            Self::empty(request, Selection { left_out, ..Selection::default() })
        } else {
            Self::surveyed(request, asked?, inventory, settings)?
        };
        plan.began = began;
        plan.find_twins();
        let tasks = plan.devices.iter_mut().flat_map(|own| &mut own.tasks);
        tasks.for_each(|task| task.is_optional = task.is_teamwork && !names_tests);
        let tested: Vec<Device> = plan.devices.iter().map(|it| it.device.clone()).collect();
        let cards = census::cards(inventory, &tested);
        plan.failures.extend(census::shortfall(cards, plan.request.expect));
        plan.warnings.extend(census::surplus(cards, plan.request.expect));
        if plan.request.full && tested.iter().any(|device| device.gpu) {
            accelkit_health::examine(inventory).into_iter().for_each(|finding| plan.file(finding));
        }
        Ok(plan)
    }

    fn find_twins(&mut self) {
        let gpus = self.devices.iter().filter(|own| own.device.gpu);
        let all: Vec<(String, Task)> = gpus
            .flat_map(|own| own.tasks.iter().map(|task| (own.device.name.clone(), task.clone())))
            .filter(|(_, task)| task.is_runnable())
            .collect();
        for DevicePlan { device, tasks, .. } in &mut self.devices {
            for task in tasks {
                let alike = all
                    .iter()
                    .filter(|(model, other)| *model == device.name && other.is_same_case(task));
                task.has_twins = alike.count() > 1;
            }
        }
    }

    /// Gives one of `doctor`'s findings to the devices on the card that it concerns, or else to the
    /// run, unless the request leaves that card out.
    fn file(&mut self, finding: Finding) {
        let on_card =
            |it: &&mut DevicePlan| finding.device.is_some_and(|id| id.shares_card(it.device.id));
        let mut concerned: Vec<_> = self.devices.iter_mut().filter(on_card).collect();
        concerned.iter_mut().for_each(|it| it.findings.push(finding.clone()));
        let every_gpu =
            names(&self.request.devices).iter().all(|it| it.eq_ignore_ascii_case("all"));
        if concerned.is_empty() && (every_gpu || finding.device.is_none()) {
            let serious = finding.severity == Severity::Error;
            let list = if serious { &mut self.problems } else { &mut self.warnings };
            list.extend(Some(finding.problem).filter(|it| !list.contains(it)));
        }
    }

    fn surveyed(
        request: Request,
        asked: Selection,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Self, SelectError> {
        let build =
            |selection,
             capabilities: &dyn Fn(&Device, &Target) -> Result<Capabilities, Problem>| {
                let build = |team_time| {
                    let (request, selection) = (request.clone(), Selection::clone(&selection));
                    Self::build((request, team_time), selection, capabilities, inventory, settings)
                };
                // Only a first plan shows which team tests apply.
                let timed = |first: Self| {
                    let tasks = first.devices.iter().map(|own| &own.tasks[..]);
                    TeamTime::of(tasks, request.duration).map_or(Ok(first), build)
                };
                build(TeamTime::default()).and_then(timed).map_err(SelectError::Request)
            };
        // Runtimes take seconds to start, so what is hopeless is refused from the inventory alone.
        let guess = |has_fp64| {
            let request = &request;
            move |device: &Device, target: &Target| {
                Ok(target.guess_capabilities(request.size_on(device, target), has_fp64))
            }
        };
        if let Err(problem) = build(asked.clone(), &guess(request.precisions.is_some())) {
            return Err(build(asked, &guess(true)).err().unwrap_or(problem));
        }

        let place = |device| {
            Placement::of(device, request.threads, inventory, settings)
                .map_err(SelectError::Request)
        };
        let placements = asked.devices.iter().map(place).collect::<Result<Vec<_>, _>>()?;
        let questions = asked
            .devices
            .iter()
            .zip(&placements)
            .map(|(device, it)| (device, it, request.size_on(device, &it.target)));
        let surveys = capabilities_all(&questions.collect::<Vec<_>>(), settings);
        let surveyed = |device: &Device| {
            asked.devices.iter().position(|it| it.id == device.id).map(|at| &surveys[at])
        };
        let has_runtime = |device: &Device| !matches!(surveyed(device), Some(Err(problem)) if problem.code == Code::NoRuntime);
        // The CPU may stand in for integrated graphics, and has then not been asked.
        let capabilities = |device: &Device, target: &Target| {
            surveyed(device).cloned().unwrap_or_else(|| guess(true)(device, target))
        };
        build(inventory.select(&request.devices, has_runtime)?, &capabilities)
    }

    /// An error means that the request itself is at fault.
    fn build(
        (request, team_time): (Request, TeamTime),
        selection: Selection,
        capabilities: &dyn Fn(&Device, &Target) -> Result<Capabilities, Problem>,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Self, Problem> {
        let devices = selection.devices.clone();
        let mut plan = Self::empty(request, selection);
        if let Some((fault, name)) = &plan.request.inject {
            plan.inject = Some((*fault, victim(name.as_deref(), &devices)?));
        }
        let mut rejected = Vec::new();
        let survey = |device| {
            let placement = Placement::of(device, plan.request.threads, inventory, settings)?;
            let surveyed = capabilities(device, &placement.target);
            Ok((device, placement.after(&surveyed), surveyed))
        };
        let surveys = devices.iter().map(survey).collect::<Result<Vec<_>, Problem>>()?;
        for (device, placement, surveyed) in surveys.iter().cloned() {
            let others = surveys.iter().filter(|it| it.0.id != device.id && it.2.is_ok());
            let (target, size) =
                (&placement.target, plan.request.size_on(device, &placement.target));
            let has_matrix_units = surveyed.as_ref().is_ok_and(|capabilities| {
                capabilities.offer(capabilities.fastest()).is_some_and(|offer| offer.matrix_units)
            });
            // A device that did not start gets a result for what was named, or else for the default.
            let narrowed = Request {
                precisions: Some(plan.request.precisions.clone().unwrap_or_default()),
                ..plan.request.clone()
            };
            let request = if surveyed.is_ok() { &plan.request } else { &narrowed };
            let capabilities =
                &surveyed.clone().unwrap_or_else(|_| target.guess_capabilities(size, true));
            let budget = &MemoryBudget::of(device, (target, capabilities), &devices, settings);
            let inject = plan.inject.filter(|(_, on)| *on == device.id).map(|(fault, _)| fault);
            let planning = Planning {
                request,
                device,
                target,
                capabilities,
                budget,
                duration: None,
                inject,
                array_bytes: 0,
                others: others.map(|(other, placement, _)| (*other, &placement.target)).collect(),
            };
            let (mut tasks, warnings) = tasks(planning, team_time);
            let problem = tasks.iter().find_map(|task| match &task.case.job {
                Err(Blocked::Untested(problem)) if problem.code == Code::DoesNotFit => {
                    Some(problem.clone())
                }
                _ => None,
            });
            match (surveyed, problem) {
                (Err(problem), _) => {
                    // CUDA does not start until the fabric is up.
                    let cause =
                        fabric_manager(device).filter(|_| problem.code == Code::CannotStart);
                    let problem = cause.unwrap_or(problem);
                    tasks.iter_mut().for_each(|task| block(task, &problem));
                }
                (Ok(_), Some(problem)) => {
                    tasks
                        .iter_mut()
                        .filter(|task| task.is_runnable())
                        .for_each(|task| block(task, &problem));
                    rejected.push(problem);
                }
                (Ok(_), None) => plan.warnings.extend(warnings),
            }
            let parts = inventory.devices.iter().filter(|it| it.id.shares_card(device.id)).count();
            plan.devices.push(DevicePlan {
                device: device.clone(),
                parts,
                neighbours: Neighbours::of(device, &inventory.devices),
                placement,
                tasks,
                has_matrix_units,
                findings: Vec::new(),
            });
        }
        if rejected.len() == devices.len() && !rejected.is_empty() {
            return Err(rejected.swap_remove(0));
        }
        Ok(plan)
    }

    fn empty(request: Request, selection: Selection) -> Self {
        Self {
            request,
            began: Instant::now(),
            inject: None,
            devices: Vec::new(),
            warnings: selection.notes,
            problems: selection.left_out,
            failures: Vec::new(),
        }
    }

    pub(super) fn begin(&self) -> Run {
        let inject = self.inject.map(|(fault, device)| format!("{fault}@{device}"));
        Run::begin(
            "burn",
            this_host(),
            RunSettings { inject, ..self.request.settings(Command::Burn) },
        )
    }
}

fn block(task: &mut Task, problem: &Problem) {
    (task.case.job, task.case.planned_bytes) = (Err(Blocked::Untested(problem.clone())), 0);
}

fn victim(name: Option<&str>, chosen: &[Device]) -> Result<DeviceId, Problem> {
    let found = chosen.iter().find(|device| name.is_none_or(|name| device.answers_to(name)));
    found.map(|device| device.id).ok_or_else(|| {
        let ids: Vec<String> = chosen.iter().map(|device| device.id.to_string()).collect();
        let message = format!("--inject names {:?}, which is not being tested", name.unwrap_or(""));
        Problem::new(Code::NoSuchDevice, message, format!("Choose from {}.", ids.join(", ")))
    })
}
