//! The machine itself: its caches, and how much memory this process may still take.

use std::collections::BTreeMap;

use crate::Sysroot;
use accelkit_os::sysroot::number_field;
use accelkit_os::{processor, usage};

/// The size of all the processors' last-level caches together.
pub fn cache_bytes(root: &Sysroot) -> Option<u64> {
    let last_level = |(_, processor): (u32, Sysroot)| {
        let (_, cache) = processor.at("cache").numbered("index").pop()?;
        let kibibytes: u64 = cache.at("size").line()?.strip_suffix('K')?.parse().ok()?;
        Some((cache.at("shared_cpu_list").line()?, kibibytes.min(1 << 30) << 10))
    };
    let processors = root.at("sys/devices/system/cpu").numbered("cpu");
    let caches: BTreeMap<String, u64> = processors.into_iter().filter_map(last_level).collect();
    caches.into_values().reduce(u64::saturating_add).or_else(|| processor().cache_bytes)
}

/// The processors of a NUMA node, from a list such as `0-15,32-47`.
pub fn processors_of_node(root: &Sysroot, node: u32) -> Vec<usize> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(usize::from(first.parse::<u16>().ok()?)..=last.parse::<u16>().ok()?.into())
    };
    let list = root.at(format!("sys/devices/system/node/node{node}/cpulist")).line();
    list.unwrap_or_default().split(',').take(1024).filter_map(range).flatten().collect()
}

/// What can be allocated without swapping and without meeting any enclosing cgroup's limit.
pub fn available_memory_bytes(root: &Sysroot) -> Option<u64> {
    // A replayed machine may lack these files, but the memory that we would take is the real one's.
    let machine =
        meminfo(root, "MemAvailable").or_else(|| meminfo(&Sysroot::new("/"), "MemAvailable"));
    machine
        .or_else(|| usage().memory_available_bytes)
        .into_iter()
        .chain(cgroup_headroom(root))
        .min()
}

pub(crate) fn meminfo(root: &Sysroot, key: &str) -> Option<u64> {
    number_field(&root.at("proc/meminfo").text(), key)?.checked_mul(1024)
}

/// The least room under the limit of this process's cgroup or any of its ancestors.
fn cgroup_headroom(root: &Sysroot) -> Option<u64> {
    let memberships = root.at("proc/self/cgroup").text();
    let path_in = |wanted: &str| {
        let path = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|controller| controller == wanted).then_some(path)
        });
        std::path::Path::new(path.unwrap_or("/"))
    };
    let version_2 = ("", "memory.max", "memory.current", "");
    let version_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
    let headroom =
        [version_2, version_1].into_iter().flat_map(|(controller, limit, usage, total)| {
            // A container may have its own cgroup mounted as the root, which is the last ancestor.
            path_in(controller).ancestors().filter_map(move |path| {
                let group = root.at("sys/fs/cgroup").at(controller).at(path.to_str()?);
                let limit: u64 = group.at(limit).parse()?;
                let stat = group.at("memory.stat").text();
                let cache = |list| number_field(&stat, &format!("{total}{list}_file")).unwrap_or(0);
                let reclaimable = cache("active").saturating_add(cache("inactive"));
                let used = group.at(usage).parse::<u64>().unwrap_or(0).saturating_sub(reclaimable);
                Some(limit.saturating_sub(used))
            })
        });
    headroom.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available(files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemAvailable:   1000 kB\n")].iter().chain(files) {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        available_memory_bytes(&Sysroot::new(folder.path()))
    }

    #[test]
    fn limit_of_an_ancestor_counts_and_page_cache_does_not() {
        let files = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.current", "4000\n"),
            ("sys/fs/cgroup/job/memory.stat", "inactive_file 700\nactive_file 300\n"),
        ];
        assert_eq!(available(&files), Some(2000));
        assert_eq!(available(&files[..2]), Some(1_024_000));
    }

    #[test]
    fn version_1_limit_counts_when_a_container_has_it_at_the_root() {
        let files = [
            ("proc/self/cgroup", "4:memory:/docker/abc\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"),
        ];
        assert_eq!(available(&files), Some(8000));
    }
}
