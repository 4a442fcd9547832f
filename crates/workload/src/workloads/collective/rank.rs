//! One rank, in its worker: it runs the collectives that it is told to, and checks every output.

use accelkit_compute::{
    Ccl, Collective, Communicator, Error, LoadedCcl, Microbench, Region, UniqueId, loaded_libraries,
};
use accelkit_model::{Code, Problem, counted, format_bytes};

use super::data::{Data, TURN_BYTES, TURNS, digest_of};
use super::orders::{BATCH, Case, Counts, Job, Order, Ready, Tally};
use crate::inject::flip_bit;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::reporter::ProgressReporter;
use crate::runner::running::Running;
use crate::{Injection, Stage};

/// So many of a case's wrong outputs are read back. The rest are only counted.
const MOST_EXAMINED: u64 = 4;

struct Rank<'a> {
    job: &'a Job,
    reporter: &'a ProgressReporter<'a>,
    data: Data,
    input: Region,
    outputs: Vec<Region>,
    /// Of each case's answer in each turn.
    digests: Vec<[u64; TURNS]>,
    operations: usize,
    tally: Tally,
}

/// It serves until it is killed, since leaving a communicator can hang.
pub(super) fn serve(job: &Job, running: &mut Running<'_>) -> Result<(), JobError> {
    let reporter = running.reporter;
    let device = running.device.microbench(reporter)?;
    let library = job.library.load().map_err(|error| not_started(job, &error))?;
    reporter.record(|stats| stats.libraries = loaded_libraries());
    let mut rank = Rank::new(job, device, reporter)?;
    rank.tell();
    let id = (job.rank == 0).then(|| library.unique_id()).transpose();
    let id = id.map_err(|error| not_started(job, &error))?.map(|id| id.0);
    let mut order: Order = running.next_order(&Ready { version: library.version(), id });
    let communicator = Box::leak(Box::new(rank.join(library, order.id.take())?));
    loop {
        let device = running.device.microbench(reporter)?;
        rank.tally.cases.iter_mut().for_each(|case| case.seconds.clear());
        (0..order.passes).try_for_each(|_| rank.pass(device, communicator))?;
        order = running.next_order(&());
    }
}

pub(super) fn did_not_start(library: Ccl, cause: &str) -> Problem {
    let remedy = format!("Set {}, and pass -v to see why.", library.debug_setting());
    Problem::new(Code::CclMissing, format!("{} did not start: {cause}", library.name()), remedy)
}

fn not_started(job: &Job, error: &Error) -> JobError {
    JobError::Problem(match error {
        Error::NoRuntime(cause) => Problem::new(Code::CclMissing, cause, job.library.advice()),
        _ => did_not_start(job.library, &error.to_string()),
    })
}

impl<'a> Rank<'a> {
    fn new(
        job: &'a Job,
        device: &mut dyn Microbench,
        reporter: &'a ProgressReporter<'a>,
    ) -> Result<Self, Error> {
        let data = Data::new(job.seed, job.ranks);
        let largest = job.cases.iter().map(|case| case.1).max().unwrap_or_default();
        let input = device.allocate(largest + TURNS * TURN_BYTES)?;
        let outputs = (0..BATCH).map(|_| device.allocate(largest)).collect::<Result<_, _>>()?;
        reporter.record(|stats| stats.covered_bytes = (input.bytes + BATCH * largest) as u64);
        for (offset, bytes) in data.input(job.rank, 0..input.bytes).pieces() {
            device.write(input.part(offset, bytes.len()), &bytes)?;
            reporter.step();
        }
        let digests = |&case| std::array::from_fn(|it| digest_of(&data.answer(case, job.rank, it)));
        let digests = job.cases.iter().map(digests).inspect(|_| reporter.step()).collect();
        let tally = Tally { cases: vec![Counts::default(); job.cases.len()], ..Tally::default() };
        Ok(Self { job, reporter, data, input, outputs, digests, operations: 0, tally })
    }

    fn tell(&self) {
        self.reporter.step();
        self.reporter.announce(|stats| stats.details = Some(Encoded::of(&self.tally)));
    }

    fn in_library<T>(&mut self, call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.tally.progress += 1;
        self.tell();
        let value = call()?;
        self.tally.progress += 1;
        self.tell();
        Ok(value)
    }

    fn join(&mut self, library: LoadedCcl, id: Option<Vec<u8>>) -> Result<Communicator, JobError> {
        let (job, id) = (self.job, UniqueId(id.unwrap_or_default()));
        let joined = self.in_library(|| library.join(&id, job.rank, job.ranks));
        joined.map_err(|error| not_started(job, &error))
    }

    fn pass(&mut self, device: &mut dyn Microbench, on: &Communicator) -> Result<(), JobError> {
        // Libraries connect and load kernels when a case first needs them, which takes seconds.
        let is_timed = self.tally.passes > 0;
        self.reporter.enter(if is_timed { Stage::Running } else { Stage::Preparing });
        let inject =
            self.job.inject.filter(|it| self.tally.passes == 1 || is_timed && it.repeats());
        match inject {
            Some(Injection::Crash) => accelkit_os::segfault(),
            Some(Injection::Hang) => loop {
                std::thread::park();
            },
            _ => {}
        }
        for (index, &case @ (operation, size)) in self.job.cases.iter().enumerate() {
            let [input, output] = operation.lengths(size, self.job.ranks);
            let turns: [usize; BATCH] = std::array::from_fn(|at| (self.operations + at) % TURNS);
            let pairs = Vec::from_iter(turns.iter().zip(&self.outputs).map(|(turn, buffer)| {
                [self.input.part(turn * TURN_BYTES, input), buffer.part(0, output)]
            }));
            self.operations += BATCH;
            let time = self.in_library(|| device.collectives(on, operation, &pairs))?;
            if inject.is_some() && operation == Collective::AllToAll {
                let own_part = self.job.rank * size / self.job.ranks;
                flip_bit(device, pairs[0][1], 8 * own_part as u64)?;
            }
            for (turn, [_, output]) in turns.into_iter().zip(pairs) {
                if device.digest(output)? != self.digests[index][turn] {
                    if self.tally.cases[index].wrong < MOST_EXAMINED {
                        self.examine(device, case, turn, output)?;
                    }
                    self.tally.cases[index].wrong += 1;
                }
                self.tally.cases[index].checked += 1;
            }
            let seconds = time.as_secs_f64() / (BATCH - 1) as f64;
            self.tally.cases[index].seconds.extend(is_timed.then_some(seconds));
            self.reporter.record(|stats| stats.busy_seconds += seconds * BATCH as f64);
        }
        self.tally.passes += 1;
        self.tell();
        Ok(())
    }

    /// Reads back an output whose digest was wrong, to see where.
    fn examine(
        &mut self,
        device: &mut dyn Microbench,
        case @ (operation, size): Case,
        turn: usize,
        output: Region,
    ) -> Result<(), JobError> {
        let mut wrong = 0;
        for (from, stretch) in self.data.answer(case, self.job.rank, turn).into_iter().enumerate() {
            for (offset, expected) in stretch.pieces() {
                let mut found = vec![0; expected.len()];
                device.read(output.part(from * stretch.bytes + offset, found.len()), &mut found)?;
                let count = found.chunks(4).zip(expected.chunks(4)).filter(|(a, b)| a != b).count();
                if count > 0 && operation == Collective::AllToAll {
                    self.tally.wrong_from.insert(from);
                }
                wrong += count;
                self.reporter.step();
            }
        }
        if wrong == 0 {
            let message = "the device's checksum of an output was wrong, but the output was right";
            let remedy = "Run the memory and gemm tests on it.";
            return Err(JobError::Problem(Problem::new(Code::CannotCompute, message, remedy)));
        }
        let (name, size) = (operation.name(), format_bytes(size as u64));
        let what = format!("{name} of {size} had {}", counted(wrong, "wrong element"));
        self.tally.first_wrong.get_or_insert(what);
        Ok(())
    }
}
