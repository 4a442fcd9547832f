//! The GPUs that the bus shows whether or not they have a driver.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use accelkit_model::{PciAddress, Reading, Vendor, offered, printable};

use crate::Sysroot;
use accelkit_os::display::{BusDevice, DriverState, bus_devices};
use accelkit_os::sysroot::field;

/// Makers of the display chips in servers and virtual machines, which cannot compute.
const DISPLAY_ONLY: [u64; 12] = [
    0x1013, 0x102B, 0x1234, 0x126F, 0x1414, 0x15AD, 0x19E5, 0x1A03, 0x1AF4, 0x1B36, 0x1D0F, 0x80EE,
];

/// A GPU on the bus. Finding these reads only what the kernel has cached, so it cannot block.
#[derive(Clone, Debug)]
pub(crate) struct BusCard {
    pub address: PciAddress,
    /// `None` for a maker that has no folder here.
    pub vendor: Option<Vendor>,
    pub device_id: Option<u32>,
    pub driver: Option<String>,
    /// On Windows, in place of all that follows and of the driver's name.
    pub state: Option<DriverState>,
    /// Its folder in sysfs, and the `cardN` that the graphics subsystem has for it.
    pub folder: Sysroot,
    pub drm: Option<Sysroot>,
    pub render_node: Option<u32>,
}

/// In PCI order. A captured machine may have only the bus, or only the graphics subsystem.
pub(crate) fn cards(root: &Sysroot) -> Vec<BusCard> {
    let (bus, drm) = (root.at("sys/bus/pci/devices"), root.at("sys/class/drm"));
    let mut cards = BTreeMap::new();
    for (_, node) in drm.numbered("card") {
        let card =
            BusCard::at(node.at("device"), None).map(|card| BusCard { drm: Some(node), ..card });
        cards.extend(card.map(|card| (card.address, card)));
    }
    for name in bus.names() {
        let (folder, Ok(address)) = (bus.at(&name), name.parse()) else { continue };
        // Display controllers, and the "processing accelerators" that AMD's Instinct cards are.
        let class = folder.at("class").hex().map(|class| class >> 16);
        if !cards.contains_key(&address) && matches!(class, Some(0x03 | 0x12)) {
            let is_gpu = |card: &BusCard| class == Some(0x03) || card.vendor == Some(Vendor::Amd);
            cards.extend(
                BusCard::at(folder, Some(address)).filter(is_gpu).map(|card| (address, card)),
            );
        }
    }
    for (minor, node) in drm.numbered("renderD") {
        let address =
            field(&node.at("device/uevent").text(), "PCI_SLOT_NAME").and_then(|it| it.parse().ok());
        if let Some(card) = address.and_then(|address| cards.get_mut(&address)) {
            card.render_node = Some(minor);
        }
    }
    let of_windows = bus_devices().into_iter().filter(|_| root.is_own());
    cards.extend(of_windows.filter_map(|it| Some((it.address, BusCard::of(it, root)?))));
    cards.into_values().collect()
}

impl BusCard {
    fn of(device: BusDevice, root: &Sysroot) -> Option<Self> {
        let vendor = Vendor::from_pci_id(device.vendor_id.into());
        let is_gpu = device.class == 0x03 || vendor == Some(Vendor::Amd);
        (is_gpu && !DISPLAY_ONLY.contains(&device.vendor_id.into())).then(|| Self {
            address: device.address,
            vendor,
            device_id: Some(device.device_id),
            driver: None,
            state: Some(device.driver),
            folder: root.clone(),
            drm: None,
            render_node: None,
        })
    }

    fn at(folder: Sysroot, address: Option<PciAddress>) -> Option<Self> {
        let uevent = folder.at("uevent").text();
        let ids = field(&uevent, "PCI_ID").and_then(|ids| ids.split_once(':'));
        let id = |file, text: Option<&str>| {
            text.and_then(|it| u64::from_str_radix(it, 16).ok()).or_else(|| folder.at(file).hex())
        };
        let maker =
            id("vendor", ids.map(|ids| ids.0)).filter(|maker| !DISPLAY_ONLY.contains(maker))?;
        let linked = || Some(folder.at("driver").link().ok()?.rsplit('/').next()?.to_owned());
        let driver = field(&uevent, "DRIVER").map(str::to_owned).or_else(linked);
        Some(Self {
            address: address.or_else(|| field(&uevent, "PCI_SLOT_NAME")?.parse().ok())?,
            vendor: Vendor::from_pci_id(maker),
            device_id: id("device", ids.map(|ids| ids.1)).map(|id| id as u32),
            driver: driver.map(|name| printable(name.as_bytes())),
            render_node: folder.at("drm").numbered("renderD").first().map(|node| node.0),
            state: None,
            drm: None,
            folder,
        })
    }

    pub(crate) fn is_driven_by(&self, drivers: &[&str]) -> bool {
        match &self.driver {
            Some(driver) => drivers.contains(&driver.as_str()),
            None => self.drm.is_some() || self.state == Some(DriverState::Working),
        }
    }

    /// The first hardware monitor's folder, which need not exist.
    pub(crate) fn hwmon(&self) -> Sysroot {
        let all = self.folder.at("hwmon");
        all.numbered("hwmon").into_iter().next().map_or(all, |first| first.1)
    }
}

/// The kernel writes -1 where the firmware does not say.
pub(crate) fn numa_node(folder: &Sysroot) -> Reading<u32> {
    folder.at("numa_node").reading::<i64>().and_then(|node| offered(node.try_into().ok()))
}

/// A product's name from the system's list of PCI ids, where one is installed.
pub(crate) fn listed_name(maker: u32, device: u32) -> Option<String> {
    let places = ["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids"];
    let file = places.into_iter().find_map(|place| std::fs::File::open(place).ok())?;
    let (maker, device) = (format!("{maker:04x} "), format!("\t{device:04x} "));
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let mut products = (lines.skip_while(|line| !line.starts_with(maker.as_bytes())).skip(1))
        .take_while(|line| !line.first().is_some_and(u8::is_ascii_hexdigit));
    products.find_map(|line| line.strip_prefix(device.as_bytes()).map(printable))
}
