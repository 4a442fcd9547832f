//! What NVML says of a card's memory, its links and its fabric. The fields are those that DCGM watches.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use accelkit_driver::nvml::sys::*;
use accelkit_driver::nvml::{Device, Field};
use accelkit_model::{
    Cause, Fabric, FabricIssue, Logged, MemoryHealth, Reading, Readings, Recovery, either, offered,
    reading,
};

use crate::total::Total;

/// Reading the flash is slow, and must not make a healthy card miss the deadline of its reading.
const INFOROM_WAIT: Duration = Duration::from_secs(1);

const fn of_all_links(id: u32) -> Field {
    Field { id, scope: u32::MAX }
}

/// A card has the first two, up to NVLink 4, or the rest.
const LINK_ERRORS: [Field; 11] = [
    Field::of_card(NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL),
    Field::of_card(NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS),
    of_all_links(NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS),
];
const CRC_ERRORS: [Field; 2] = [
    Field::of_card(NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL),
    Field::of_card(NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL),
];
/// The places in the health mask of its flags, which all have one width and one value for true.
const FABRIC_FLAGS: [(u32, FabricIssue); 4] = [
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, FabricIssue::BandwidthDegraded),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY, FabricIssue::RouteRecovery),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, FabricIssue::RouteUnhealthy),
    (NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY, FabricIssue::AccessTimeoutRecovery),
];

#[derive(Default)]
pub(super) struct Health {
    link_errors: Total<Field>,
    crc_errors: Total<Field>,
    /// It is validated once, on a thread of its own.
    inforom: Option<(Receiver<Reading<bool>>, Reading<bool>)>,
}

impl Health {
    pub(super) fn read(&mut self, device: Device) -> Readings {
        let readings = self.read_links(device).or(read_memory(device)).or(read_fabric(device));
        let readings = readings.or(read_power_brake(device));
        Readings { inforom_corrupt: self.is_inforom_corrupt(device), ..readings }
    }

    fn is_inforom_corrupt(&mut self, device: Device) -> Reading<bool> {
        let wait = if self.inforom.is_none() { INFOROM_WAIT } else { Duration::ZERO };
        let (answers, known) = self.inforom.get_or_insert_with(|| {
            let (sender, answers) = mpsc::channel();
            std::thread::spawn(move || sender.send(reading(device.is_inforom_corrupt())).logged());
            (answers, Err(Cause::Timeout))
        });
        let answer = answers.recv_timeout(wait).unwrap_or(*known);
        *known = answer;
        self.inforom.take_if(|_| answer == Err(Cause::Lost));
        answer
    }

    fn read_links(&mut self, device: Device) -> Readings {
        let links = count_links(device);
        let active = links.map(|links| links.active);
        let total = links.map(|links| links.total);
        Readings {
            nvlinks_up: active,
            nvlinks_total: total,
            peer_links_up: links.and_then(|links| Ok(links.active + links.asleep?)),
            peer_links_total: total,
            peer_link_errors: total.and_then(|_| self.link_errors.of(counts(device, LINK_ERRORS))),
            peer_link_crc_errors: total
                .and_then(|_| self.crc_errors.of(counts(device, CRC_ERRORS))),
            ..Readings::default()
        }
    }
}

fn counts<const N: usize>(
    device: Device,
    fields: [Field; N],
) -> impl Iterator<Item = (Field, Reading<u64>)> {
    fields.into_iter().zip(read_fields(device, fields))
}

/// A driver calls a field that it does not know an invalid argument.
fn read_fields<const N: usize>(device: Device, fields: [Field; N]) -> [Reading<u64>; N] {
    device.fields(fields).map(|answer| match answer {
        Err(error) if error.is(NVML_ERROR_INVALID_ARGUMENT) => Err(Cause::Unsupported),
        other => reading(other),
    })
}

#[derive(Clone, Copy)]
struct Links {
    active: u32,
    asleep: Reading<u32>,
    total: u32,
}

fn count_links(device: Device) -> Reading<Links> {
    let (mut links, mut cause) =
        (Links { active: 0, asleep: Ok(0), total: 0 }, Err(Cause::Unsupported));
    for link in 0..NVML_NVLINK_MAX_LINKS {
        match device.nvlink_state(link) {
            Ok(NVML_FEATURE_ENABLED) => links.active += 1,
            Ok(_) => {
                let is_asleep = is_asleep(device, link).map(u32::from);
                links.asleep = links.asleep.and_then(|count| Ok(count + is_asleep?));
            }
            // Older drivers know of fewer links.
            Err(error) if error.is(NVML_ERROR_INVALID_ARGUMENT) => break,
            Err(error) => {
                cause = either(cause, || Err(error.into()));
                continue;
            }
        }
        links.total += 1;
    }
    if links.total > 0 { Ok(links) } else { cause }
}

/// Of a link that was not active a moment ago, and may have woken since.
pub(super) fn is_asleep(device: Device, link: u32) -> Reading<bool> {
    match read_fields(device, [Field { id: NVML_FI_DEV_NVLINK_GET_STATE, scope: link }]) {
        [Err(Cause::Unsupported)] => Ok(false),
        [state] => Ok(matches!(state? as u32, NVML_NVLINK_STATE_SLEEP | NVML_NVLINK_STATE_ACTIVE)),
    }
}

/// Cards remap rows from Ampere on, and retired pages before.
fn read_memory(device: Device) -> Readings {
    let rows = reading(device.remapped_rows());
    let ids = [
        NVML_FI_DEV_RETIRED_SBE,
        NVML_FI_DEV_RETIRED_DBE,
        NVML_FI_DEV_RETIRED_PENDING,
        NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
    ];
    let [single, double, pending, recovery] = read_fields(device, ids.map(Field::of_card));
    Readings {
        remapped_rows: rows.map(|rows| rows.rows),
        remapped_rows_uncorrectable: rows.map(|rows| rows.uncorrectable),
        remap_pending: either(rows.map(|rows| rows.pending), || pending.map(|flag| flag != 0)),
        remap_failed: rows.map(|rows| rows.failed),
        retired_pages: single
            .and_then(|single| offered(single.saturating_add(double?).try_into().ok())),
        memory_health: reading(device.repairs()).map(|status| match status.bUnrepairableMemory {
            0 => MemoryHealth::Ok,
            _ => MemoryHealth::Unrepairable,
        }),
        sram_threshold_exceeded: reading(device.is_sram_threshold_exceeded()),
        recovery_action: recovery.map(|action| match action as u32 {
            NVML_GPU_RECOVERY_ACTION_NONE => Recovery::None,
            NVML_GPU_RECOVERY_ACTION_NODE_REBOOT | NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT => {
                Recovery::Reboot
            }
            NVML_GPU_RECOVERY_ACTION_DRAIN_P2P => Recovery::DrainPeers,
            NVML_GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN => Recovery::RecoverImex,
            _ => Recovery::Reset,
        }),
        ..Readings::default()
    }
}

fn read_power_brake(device: Device) -> Readings {
    let field = Field::of_card(NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN);
    let [nanoseconds] = read_fields(device, [field]);
    Readings { power_brake_seconds: nanoseconds.map(|it| it as f64 / 1e9), ..Readings::default() }
}

fn read_fabric(device: Device) -> Readings {
    let answer = reading(device.fabric());
    let fabric = answer.and_then(|answer| match (answer.state, answer.status) {
        (NVML_GPU_FABRIC_STATE_NOT_STARTED, _) => Ok(Fabric::NotStarted),
        (NVML_GPU_FABRIC_STATE_IN_PROGRESS, _) => Ok(Fabric::Starting),
        (NVML_GPU_FABRIC_STATE_COMPLETED, NVML_SUCCESS) => Ok(Fabric::Ready),
        (NVML_GPU_FABRIC_STATE_COMPLETED, NVML_ERROR_NOT_SUPPORTED) => Err(Cause::Unsupported),
        (NVML_GPU_FABRIC_STATE_COMPLETED, _) => Ok(Fabric::Failed),
        _ => Err(Cause::Unsupported),
    });
    // A mask of zero says that none of its flags is supported.
    let mask = fabric.and(answer).and_then(|it| offered(it.health_mask.filter(|mask| *mask != 0)));
    Readings { fabric, fabric_issues: mask.map(fabric_issues), ..Readings::default() }
}

fn fabric_issues(mask: u32) -> Vec<FabricIssue> {
    let is_set = |(shift, _): &(u32, FabricIssue)| {
        mask >> shift & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW
            == NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE
    };
    let configuration = mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION
        & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION;
    let is_incorrect = configuration > NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE;
    let flags = FABRIC_FLAGS.into_iter().filter(is_set).map(|(_, issue)| issue);
    flags.chain(is_incorrect.then_some(FabricIssue::IncorrectConfiguration)).collect()
}
