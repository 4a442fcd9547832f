//! torchrun's ways of binding ranks to the processors near their devices.

use std::collections::BTreeMap;

use accelkit_device::{Sysroot, processors_of_node};
use accelkit_model::{Code, Device, Problem};
use accelkit_os::allowed_among;

use crate::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumaBinding {
    /// Its device's NUMA node, where [`place`](crate::place) has put it.
    Node,
    /// All the nodes of that socket.
    Socket,
    /// An equal share of the node's cores.
    Exclusive,
    /// The node's cores that share one last-level cache. Ranks take the caches in turn.
    CoreComplex,
}

impl NumaBinding {
    /// The ranks have taken `devices` in turn. The warning names one that is left as it was.
    pub fn apply(self, ranks: &mut [Rank], devices: &[Device], root: &Sysroot) -> Option<Problem> {
        let nodes: Vec<_> =
            devices.iter().cycle().take(ranks.len()).map(|it| it.readings.numa_node).collect();
        let mut warning = None;
        for (local, rank) in ranks.iter_mut().enumerate() {
            let neighbours = |among: &[_]| among.iter().filter(|it| **it == nodes[local]).count();
            let share = (neighbours(&nodes[..local]), neighbours(&nodes));
            match self.processors(&rank.processors, share, root) {
                Ok(processors) => bind(rank, processors),
                Err(cause) => {
                    let message =
                        format!("--numa-binding is not applied to {}: {cause}", rank.device);
                    warning.get_or_insert(Problem::new(
                        Code::Usage,
                        message,
                        "Leave the flag out.",
                    ));
                }
            }
        }
        warning
    }

    /// For the rank that is at `place` among the `count` whose devices are next to `near`.
    fn processors(
        self,
        near: &[usize],
        (place, count): (usize, usize),
        root: &Sysroot,
    ) -> Result<Vec<usize>, &'static str> {
        const UNKNOWN: &str = "the kernel does not tell how its processors are arranged";
        let first =
            near.first().ok_or("no processor that may be used is known to be next to it")?;
        let folder = |processor: &usize| root.at(format!("sys/devices/system/cpu/cpu{processor}"));
        let grouped = |key: &dyn Fn(&usize) -> Option<String>| -> Result<_, &'static str> {
            let mut groups = BTreeMap::<_, Vec<usize>>::new();
            for processor in near {
                groups.entry(key(processor).ok_or(UNKNOWN)?).or_default().push(*processor);
            }
            let mut groups: Vec<_> = groups.into_values().collect();
            groups.sort();
            Ok(groups)
        };
        match self {
            Self::Node => Ok(near.to_vec()),
            Self::Socket => {
                let socket = |it: &usize| folder(it).at("topology/physical_package_id").line();
                let own = socket(first).ok_or(UNKNOWN)?;
                let nodes = root.at("sys/devices/system/node").numbered("node").into_iter();
                let all =
                    nodes.flat_map(|(node, _)| allowed_among(&processors_of_node(root, node)));
                Ok(all.filter(|it| socket(it).as_ref() == Some(&own)).collect())
            }
            Self::Exclusive => {
                let cores = grouped(&|it| folder(it).at("topology/thread_siblings_list").line())?;
                if cores.len() < count {
                    return Err("its NUMA node has fewer cores than ranks");
                }
                Ok(cores[cores.len() * place / count..cores.len() * (place + 1) / count].concat())
            }
            Self::CoreComplex => {
                let mut complexes = grouped(&|it| {
                    let caches = folder(it).at("cache").numbered("index").into_iter();
                    let (_, last) = caches.max_by_key(|(_, it)| it.at("level").parse::<u8>())?;
                    last.at("shared_cpu_list").line()
                })?;
                complexes.sort_by_key(|it| std::cmp::Reverse(it.len()));
                Ok(complexes.swap_remove(place % complexes.len()))
            }
        }
    }
}

fn bind(rank: &mut Rank, processors: Vec<usize>) {
    if let Some(threads) = rank.environment.set.get_mut("OMP_NUM_THREADS") {
        *threads = threads.parse().unwrap_or(1).min(processors.len()).to_string();
    }
    rank.processors = processors;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_out_whole_cores_and_take_the_caches_in_turn() {
        let folder = std::env::temp_dir().join(format!("accelkit-numa-{}", std::process::id()));
        // Six cores of two threads, in two complexes.
        for processor in 0..12 {
            let core = processor % 6;
            for (name, text) in [
                ("topology/thread_siblings_list", format!("{core},{}", core + 6)),
                ("cache/index0/level", "3".to_owned()),
                ("cache/index0/shared_cpu_list", ["0-2,6-8", "3-5,9-11"][core / 3].to_owned()),
                ("cache/index1/level", "1".to_owned()),
                ("cache/index1/shared_cpu_list", format!("{core},{}", core + 6)),
            ] {
                let path = folder.join(format!("sys/devices/system/cpu/cpu{processor}/{name}"));
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
        }
        let (root, near) = (Sysroot::new(&folder), Vec::from_iter(0..12));
        let exclusive =
            [0, 1, 2].map(|it| NumaBinding::Exclusive.processors(&near, (it, 3), &root));
        let complexes =
            [0, 1, 2].map(|it| NumaBinding::CoreComplex.processors(&near, (it, 3), &root));
        let crowded = NumaBinding::Exclusive.processors(&near, (0, 7), &root);
        std::fs::remove_dir_all(folder).unwrap();
        assert_eq!(exclusive.map(Result::unwrap), [[0, 6, 1, 7], [2, 8, 3, 9], [4, 10, 5, 11]]);
        let [low, high] = [[0, 1, 2, 6, 7, 8], [3, 4, 5, 9, 10, 11]];
        assert_eq!(complexes.map(Result::unwrap), [low, high, low]);
        assert!(crowded.unwrap_err().contains("fewer cores"));
    }
}
