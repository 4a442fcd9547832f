//! What the system knows or must allow of the processor.

use std::ptr::null_mut;

use accelkit_model::Logged;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::Diagnostics::Debug::GetEnabledXStateFeatures;
use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW};
use windows_sys::Win32::System::SystemInformation::{
    CACHE_DESCRIPTOR, GetLogicalProcessorInformation, GlobalMemoryStatusEx, MEMORYSTATUSEX,
    RelationCache, SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
};
use windows_sys::Win32::System::Threading::GetSystemTimes;

use super::handles::{checked, text_of, wide};
use crate::{Processor, Usage};

/// The 64 processors of a group, each with a core and its caches, and the packages and nodes.
const MOST_RELATIONS: usize = 1024;

pub(super) fn ticks_of(time: FILETIME) -> u64 {
    u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)
}

fn caches() -> Vec<CACHE_DESCRIPTOR> {
    let mut all = vec![SYSTEM_LOGICAL_PROCESSOR_INFORMATION::default(); MOST_RELATIONS];
    let mut bytes = size_of_val(&all[..]) as u32;
    // SAFETY: the list has as much room as the call is told.
    let listed = checked(unsafe { GetLogicalProcessorInformation(all.as_mut_ptr(), &mut bytes) });
    all.truncate(listed.logged().map_or(0, |()| bytes as usize / size_of_val(&all[0])));
    let caches = all.into_iter().filter(|it| it.Relationship == RelationCache);
    // SAFETY: the relationship says which member is set.
    caches.map(|it| unsafe { it.Anonymous.Cache }).collect()
}

/// That of the first processor.
pub fn l2_cache_kib() -> Option<usize> {
    caches().into_iter().find(|cache| cache.Level == 2).map(|cache| cache.Size as usize >> 10)
}

fn name() -> Option<String> {
    let key = wide(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0");
    let (value, mut text) = (wide("ProcessorNameString"), [0u16; 128]);
    let (room, mut bytes) = (text.as_mut_ptr().cast(), size_of_val(&text) as u32);
    // SAFETY: both names end in a NUL, and the text has as much room as the call is told.
    let status = unsafe {
        let (key, value) = (key.as_ptr(), value.as_ptr());
        RegGetValueW(HKEY_LOCAL_MACHINE, key, value, RRF_RT_REG_SZ, null_mut(), room, &mut bytes)
    };
    Some(text_of(&text)).filter(|name| status == 0 && !name.is_empty())
}

pub fn processor() -> Processor {
    let caches = caches();
    let last = caches.iter().map(|cache| cache.Level).max();
    let sizes = caches.iter().filter(|it| Some(it.Level) == last).map(|it| u64::from(it.Size));
    Processor { name: name(), cache_bytes: sizes.reduce(u64::saturating_add) }
}

pub fn usage() -> Usage {
    let mut memory =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    let [mut idle, mut kernel, mut user] = [FILETIME::default(); 3];
    // SAFETY: each pointer is to a live value.
    let [has_memory, has_times] = unsafe {
        [
            checked(GlobalMemoryStatusEx(&mut memory)).logged(),
            checked(GetSystemTimes(&mut idle, &mut kernel, &mut user)).logged(),
        ]
    };
    // The kernel's time includes the idle time.
    let all = ticks_of(kernel) + ticks_of(user);
    Usage {
        memory_total_bytes: has_memory.map(|()| memory.ullTotalPhys),
        // Windows promises no more than it can back, which a job's limit lowers too.
        memory_available_bytes: has_memory
            .map(|()| memory.ullAvailPhys.min(memory.ullAvailPageFile)),
        ticks: has_times.map(|()| (all.saturating_sub(ticks_of(idle)), all)),
    }
}

/// Windows gives a thread the tile registers at their first use, if it saves them at all.
pub fn request_amx() -> Result<(), String> {
    const XSTATE_MASK_AMX_TILE_DATA: u64 = 1 << 18;
    // SAFETY: the call takes no argument.
    match unsafe { GetEnabledXStateFeatures() } & XSTATE_MASK_AMX_TILE_DATA {
        0 => Err("this release of Windows does not save the AMX registers".to_owned()),
        _ => Ok(()),
    }
}
