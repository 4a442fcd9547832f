//! The GPUs among the PCI devices that SetupAPI lists, whether or not they have a driver.

use std::ptr::{null, null_mut};

use accelkit_model::{Logged, PciAddress};
use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
    CM_PROB_DISABLED, CM_PROB_FAILED_INSTALL, DIGCF_ALLCLASSES, DIGCF_PRESENT, HDEVINFO,
    SP_DEVINFO_DATA, SetupDiDestroyDeviceInfoList, SetupDiEnumDeviceInfo, SetupDiGetClassDevsW,
    SetupDiGetDevicePropertyW,
};
use windows_sys::Win32::Devices::Properties::{
    DEVPKEY_Device_Address, DEVPKEY_Device_BusNumber, DEVPKEY_Device_CompatibleIds,
    DEVPKEY_Device_DriverVersion, DEVPKEY_Device_HardwareIds, DEVPKEY_Device_ProblemCode,
    DEVPKEY_Device_Service,
};
use windows_sys::Win32::Foundation::DEVPROPKEY;
use windows_sys::core::GUID;

use crate::adapters::{BusDevice, DriverState};
use crate::windows::handles::{checked, text_of, wide};

/// `DEVPKEY_Gpu_Luid`, which only the driver kit declares.
const GPU_LUID: DEVPROPKEY =
    DEVPROPKEY { fmtid: GUID::from_u128(0x60b193cb_5276_4d0f_96fc_f173abad3ec6), pid: 2 };
/// Display controllers, and processing accelerators.
const CLASSES: [u32; 2] = [0x03, 0x12];
/// A list of ids has at most 1024 characters.
const MAX_UNITS: usize = 2048;

pub(super) struct Entry {
    pub device: BusDevice,
    pub luid: Option<u64>,
    pub driver_version: Option<String>,
}

struct Member(HDEVINFO, SP_DEVINFO_DATA);

impl Member {
    /// Most devices lack some, so that is no failure.
    fn property(&self, key: &DEVPROPKEY) -> Option<Vec<u16>> {
        let (mut units, mut kind, mut bytes) = (vec![0u16; MAX_UNITS], 0, 0);
        let (room, size) = (units.as_mut_ptr().cast(), 2 * MAX_UNITS as u32);
        // SAFETY: the list is open, and the value has as much room as the call is told.
        let found = unsafe {
            SetupDiGetDevicePropertyW(self.0, &self.1, key, &mut kind, room, size, &mut bytes, 0)
        };
        units.truncate(bytes as usize / 2);
        (found != 0).then_some(units)
    }

    fn number(&self, key: &DEVPROPKEY) -> Option<u64> {
        Some(self.property(key)?.iter().rev().fold(0, |high, &unit| high << 16 | u64::from(unit)))
    }

    fn text(&self, key: &DEVPROPKEY) -> Option<String> {
        self.property(key).map(|units| text_of(&units)).filter(|text| !text.is_empty())
    }

    fn driver(&self) -> DriverState {
        let service = self.text(&DEVPKEY_Device_Service);
        let is_own = service.is_some_and(|name| !name.eq_ignore_ascii_case("BasicDisplay"));
        match self.number(&DEVPKEY_Device_ProblemCode).unwrap_or(0) as u32 {
            CM_PROB_DISABLED => DriverState::Disabled,
            CM_PROB_FAILED_INSTALL => DriverState::Missing,
            _ if !is_own => DriverState::Missing,
            0 => DriverState::Working,
            code => DriverState::Stopped(code),
        }
    }

    fn entry(&self) -> Option<Entry> {
        // Such as PCI\VEN_10DE&DEV_2684&CC_0300.
        let lists = [DEVPKEY_Device_HardwareIds, DEVPKEY_Device_CompatibleIds];
        let ids = lists.iter().filter_map(|key| self.property(key)).flatten().collect::<Vec<_>>();
        let ids = String::from_utf16_lossy(&ids).to_uppercase();
        let field =
            |name, digits| u32::from_str_radix(ids.split_once(name)?.1.get(..digits)?, 16).ok();
        let class = field("CC_", 2).filter(|class| CLASSES.contains(class))? as u8;
        // The bus's number has the segment above its lowest byte.
        let (bus, slot) =
            (self.number(&DEVPKEY_Device_BusNumber)?, self.number(&DEVPKEY_Device_Address)?);
        let address =
            PciAddress::packed((bus >> 8) as u32, (bus & 0xFF) << 8 | (slot >> 16) << 3 | slot & 7);
        let (vendor_id, device_id) = (field("VEN_", 4)?, field("DEV_", 4)?);
        Some(Entry {
            device: BusDevice { address, class, vendor_id, device_id, driver: self.driver() },
            luid: self.number(&GPU_LUID),
            driver_version: self.text(&DEVPKEY_Device_DriverVersion),
        })
    }
}

pub(super) fn list() -> Vec<Entry> {
    let (bus, flags) = (wide("PCI"), DIGCF_ALLCLASSES | DIGCF_PRESENT);
    // SAFETY: the name ends in a NUL.
    let all = unsafe { SetupDiGetClassDevsW(null(), bus.as_ptr(), null_mut(), flags) };
    if checked((all != -1).into()).logged().is_none() {
        return Vec::new();
    }
    let member = |index| {
        let mut data =
            SP_DEVINFO_DATA { cbSize: size_of::<SP_DEVINFO_DATA>() as u32, ..Default::default() };
        // SAFETY: the list is open, and the structure states its size.
        (unsafe { SetupDiEnumDeviceInfo(all, index, &mut data) } != 0).then_some(Member(all, data))
    };
    let entries = (0..).map_while(member).filter_map(|member| member.entry()).collect();
    // SAFETY: nothing refers to the list any more.
    checked(unsafe { SetupDiDestroyDeviceInfoList(all) }).logged();
    entries
}
