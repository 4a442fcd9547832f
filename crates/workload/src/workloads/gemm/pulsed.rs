//! The pulsed load: dense products during the first half of each period, and nothing in the second.

use std::time::Duration;

use accelkit_compute::Error;

use super::context::GemmContext;
use super::timed::{Load, Phase};
use crate::random::Key;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Ask;
use crate::workloads::pulse::train::{Edges, Train, now, wait_until};
use crate::{Injection, Stage};

/// They raise the clocks, and tell how short a pulse can be.
const WARMUP_PRODUCTS: u32 = 8;

struct Pulser<'a> {
    load: Load<'a>,
    /// The mean time of the last train's products, by the host's clock.
    product: Duration,
    iteration: u64,
}

pub(super) fn run(
    context: &mut GemmContext<'_>,
    mut load: Load<'_>,
    inject: Option<(Injection, Key)>,
    ask: Ask<'_>,
) -> Result<(), JobError> {
    let (reporter, mut product) = (context.reporter, Duration::MAX);
    reporter.enter(Stage::WarmingUp);
    for _ in 0..WARMUP_PRODUCTS {
        let began = now();
        load.advance(context, Phase::Dense, None)?;
        load.settle(context, 0)?;
        product = product.min(now() - began);
    }
    let mut order = reporter.next_order(ask, Encoded::of(&product));

    load.begin(context, inject);
    let mut pulser = Pulser { load, product, iteration: 0 };
    while let Some(train) = order.decode() {
        order = reporter.next_order(ask, Encoded::of(&pulser.follow(context, train)?));
    }
    Ok(())
}

impl Pulser<'_> {
    fn follow(&mut self, context: &mut GemmContext<'_>, train: Train) -> Result<Edges, Error> {
        let (mut edges, mut loaded, before) = (Edges::default(), Duration::ZERO, self.iteration);
        for pulse in 0..train.pulses {
            let due @ [rise, fall] = train.edges(pulse);
            wait_until(rise, || context.reporter.step());
            let rose = now();
            // A late pulse would push against the others. The last is always made, to check something.
            let made =
                (rose < fall || pulse + 1 == train.pulses).then(|| self.load_until(context, fall));
            let times = made.transpose()?.map(|fell| [rose, fell]);
            loaded += times.map_or(Duration::ZERO, |[rose, fell]| fell - rose);
            edges.pulses += u64::from(times.is_some());
            if edges.late.len() < Edges::MOST {
                let late =
                    |at: usize, time: Duration| 1e6 * (time.as_secs_f64() - due[at].as_secs_f64());
                edges.late.push(times.map(|[rose, fell]| [late(0, rose), late(1, fell)]));
            }
        }
        self.product = loaded.div_f64((self.iteration - before).max(1) as f64);
        Ok(edges)
    }

    /// Queues products while the next would end nearer to `fall`, and returns when the last did end.
    fn load_until(
        &mut self,
        context: &mut GemmContext<'_>,
        fall: Duration,
    ) -> Result<Duration, Error> {
        loop {
            self.iteration += 1;
            self.load.advance(context, Phase::Dense, Some(self.iteration))?;
            if now() + self.product * self.load.queued() as u32 + self.product / 2 >= fall {
                return self.load.settle(context, 0).map(|()| now());
            }
        }
    }
}
