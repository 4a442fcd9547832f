//! What identical devices share through the parent, such as one algorithm and the host's answers.
//!
//! The parent does the computing itself, so that one card's sick worker cannot mislead another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use super::encoded::Encoded;
use super::protocol::Question;
use crate::workload::Task;

/// A workload's name, and what is asked of it.
type Key = (&'static str, Encoded);

#[derive(Debug, Default)]
pub(crate) struct Shared {
    agreed: HashMap<Key, Encoded>,
    computed: HashMap<Key, Encoded>,
    computing: HashMap<Key, JoinHandle<Encoded>>,
    cancelled: Arc<AtomicBool>,
}

impl Shared {
    /// `None` while the reply is being worked out.
    pub(crate) fn reply(
        &mut self,
        model: &str,
        task: &Task,
        question: &Question,
    ) -> Option<&Encoded> {
        let (workload, name) = (task.workload, task.workload.name());
        let recipe = match question {
            Question::Agree(proposal) => {
                let key = (name, Encoded::of(&(model, &task.case.params)));
                return Some(self.agreed.entry(key).or_insert_with(|| proposal.clone()));
            }
            Question::Compute(recipe) => recipe.clone(),
            Question::NextOrder(..) => return None,
        };
        let key = (name, recipe.clone());
        if !self.computed.contains_key(&key) {
            let cancelled = Arc::clone(&self.cancelled);
            let compute =
                move || workload.compute_shared(&recipe, &|| !cancelled.load(Ordering::Relaxed));
            let thread =
                self.computing.entry(key.clone()).or_insert_with(|| std::thread::spawn(compute));
            if thread.is_finished() {
                self.computed.insert(key.clone(), join(self.computing.remove(&key)?));
            }
        }
        self.computed.get(&key)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.computing.drain().for_each(|(_, thread)| drop(join(thread)));
    }
}

fn join(thread: JoinHandle<Encoded>) -> Encoded {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use accelkit_compute::{Exactness, Gemm, Precision};

    use super::*;
    use crate::workload::Case;
    use crate::workloads::gemm::{Answers, GemmBurn, Recipe};

    #[test]
    fn answers_are_computed_once_and_reach_a_worker_unchanged() {
        let gemm = Gemm::square(Precision::Fp64, 70);
        let recipe = Recipe { gemm, exactness: Exactness::plain(gemm.precision), seed: 7 };
        let (mut shared, question) = (Shared::default(), Question::Compute(Encoded::of(&recipe)));
        let task = Task::new(&GemmBurn, Case::new(&[], Ok(Encoded::of(&()))));
        while shared.reply("first", &task, &question).is_none() {
            std::thread::yield_now();
        }
        let received: Answers = shared.reply("second", &task, &question).unwrap().decode();
        assert!(shared.computing.is_empty() && received == Answers::compute(recipe, &|| true));
    }
}
