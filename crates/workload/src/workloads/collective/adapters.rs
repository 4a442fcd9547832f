//! The network card through which each device would reach another node.

use accelkit_model::{DeviceId, Topology};

/// The nearest of those that the site's `NCCL_IB_HCA` leaves to the library.
pub(super) fn of(
    devices: impl Iterator<Item = DeviceId>,
    topology: &Topology,
) -> Vec<Option<String>> {
    let (mut usable, setting) =
        (topology.clone(), std::env::var("NCCL_IB_HCA").unwrap_or_default());
    usable.adapters.retain(|adapter| is_allowed(&adapter.name, &setting));
    devices.map(|device| Some(usable.nearest_adapter(device)?.name.clone())).collect()
}

/// The setting lists prefixes, or after `=` whole names, each perhaps with a port. `^` excludes them.
fn is_allowed(name: &str, setting: &str) -> bool {
    let (list, excludes) = setting.strip_prefix('^').map_or((setting, false), |rest| (rest, true));
    let (list, is_exact) = list.strip_prefix('=').map_or((list, false), |rest| (rest, true));
    let mut entries =
        list.split(',').filter_map(|it| it.split(':').next()).filter(|it| !it.is_empty());
    list.is_empty() || entries.any(|it| it == name || !is_exact && name.starts_with(it)) != excludes
}

#[cfg(test)]
mod tests {
    #[test]
    fn setting_is_read_as_nccl_reads_it() {
        let settings =
            ["", "mlx5", "mlx5_1", "=mlx5_1", "=mlx5_0:1,mlx5_10:1", "^mlx5_1", "^=mlx5_1"];
        let allowed = settings.map(|setting| super::is_allowed("mlx5_10", setting));
        assert_eq!(allowed, [true, true, true, false, true, false, true]);
    }
}
