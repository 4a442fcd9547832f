//! Wires a test's simulated GPUs up: PCIe switches, NVLink, xGMI and network cards.

use crate::program::Host;

const BUS: &str = "root/sys/bus/pci/devices";

impl Host {
    /// Moves a card on the bus below bridges, which are given by address with the root port first,
    /// and then each switch's upstream and downstream port. New ones are x16 at generation 5.
    pub fn plug(&self, pci: &str, numa_node: u32, bridges: &[&str]) {
        let mut folder = format!("devices/pci{}", &bridges[0][..7]);
        let show_on_bus = |pci: &str, folder: &str| {
            self.link(&format!("{BUS}/{pci}"), &format!("../../../{folder}"));
        };
        for (depth, bridge) in bridges.iter().enumerate() {
            folder += &format!("/{bridge}");
            if !self.path(&format!("root/sys/{folder}")).exists() {
                let maker = if depth == 0 { "0x8086" } else { "0x1000" };
                self.fill(
                    &format!("root/sys/{folder}"),
                    &format!("vendor {maker}\nclass 0x060400"),
                );
                show_on_bus(bridge, &folder);
                self.design_link(bridge, 16, "32.0");
            }
        }
        let moved = format!("{folder}/{pci}");
        std::fs::rename(
            self.path(&format!("{BUS}/{pci}")),
            self.path(&format!("root/sys/{moved}")),
        )
        .unwrap();
        show_on_bus(pci, &moved);
        self.on_bus(pci, &format!("numa_node {numa_node}"));
    }

    /// Writes lines of `name value` as files of a card's or a bridge's.
    pub fn on_bus(&self, pci: &str, lines: &str) {
        self.fill(&format!("{BUS}/{pci}"), lines);
    }

    /// One end of a link that runs as designed, with its speed in GT/s.
    pub fn design_link(&self, pci: &str, width: u32, speed: &str) {
        self.on_bus(pci, &format!("max_link_width {width}\nmax_link_speed {speed} GT/s PCIe"));
        self.train_link(pci, width, speed);
    }

    /// What one end of a link has negotiated.
    pub fn train_link(&self, pci: &str, width: u32, speed: &str) {
        self.on_bus(
            pci,
            &format!("current_link_width {width}\ncurrent_link_speed {speed} GT/s PCIe"),
        );
    }

    /// Gives an H100 a link for each character: `s` to an NVSwitch, or a digit to that card.
    pub fn nvlinks(&self, card: usize, ends: &str) {
        let up = "1".repeat(ends.len());
        let files = format!("nvlinks {up}\nnvlink_ends {ends}\nfield90 26562");
        self.fill(&format!("machine/nvidia/{card}"), &files);
    }

    /// Joins two MI300Xs, by the indices that they were added with, with links of 64 GB/s.
    pub fn xgmi(&self, a: usize, b: usize, links: u32) {
        for (from, to) in [(a + 1, b + 1), (b + 1, a + 1)] {
            let properties = format!(
                "type 11\nnode_from {from}\nnode_to {to}\nweight 15\nmin_bandwidth 64000\nmax_bandwidth {}\n",
                64000 * links
            );
            let node = format!("root/sys/class/kfd/kfd/topology/nodes/{from}");
            self.write(&format!("{node}/io_links/{to}/properties"), properties);
        }
    }

    /// A ConnectX-7 with one active InfiniBand port of 400 Gb/s.
    pub fn add_adapter(&self, name: &str, pci: &str) {
        self.add_to_bus(pci, (0x15B3, 0x1021), "mlx5_core");
        self.on_bus(pci, "class 0x020700");
        self.design_link(pci, 16, "32.0");
        let folder = format!("root/sys/class/infiniband/{name}");
        self.link(&format!("{folder}/device"), &format!("../../../bus/pci/devices/{pci}"));
        self.fill(&folder, "fw_ver 28.39.3004");
        self.adapter_port(name, "state 4: ACTIVE\nrate 400 Gb/sec (4X NDR)\nlink_layer InfiniBand");
    }

    /// Writes lines of `name value` as files of a network card's first port.
    pub fn adapter_port(&self, name: &str, lines: &str) {
        self.fill(&format!("root/sys/class/infiniband/{name}/ports/1"), lines);
    }

    /// Wires up the cards of [`crate::machine::mixed`]. The H100s share a switch with a network
    /// card, and have NVSwitches. On the other NUMA node the MI300Xs do too, and have xGMI.
    pub fn wire_mixed(&self) {
        self.add_adapter("mlx5_0", "0000:13:00.0");
        self.add_adapter("mlx5_1", "0000:43:00.0");
        for slot in 1..=3 {
            let below = |switch: u32| {
                let [root, up, down] = [0, 1, 2].map(|bus| format!("0000:{:02x}", switch + bus));
                [format!("{root}:01.0"), format!("{up}:00.0"), format!("{down}:0{slot}.0")]
            };
            self.plug(
                &format!("0000:1{slot}:00.0"),
                0,
                &below(0x00).each_ref().map(String::as_str),
            );
            self.plug(
                &format!("0000:4{slot}:00.0"),
                1,
                &below(0x30).each_ref().map(String::as_str),
            );
        }
        self.plug("0000:81:00.0", 1, &["0000:80:01.0"]);
        self.design_link("0000:81:00.0", 16, "16.0");
        (0..2).for_each(|card| self.nvlinks(card, &"s".repeat(18)));
        self.xgmi(0, 1, 1);
    }
}
