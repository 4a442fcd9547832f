//! Kernels' names: demangled, shortened for a table, and sorted into kinds.

use std::sync::LazyLock;

use accelkit_model::{plain, shortened};
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex_lite::Regex;

use super::document::Kind;

/// CUTLASS nests templates deeper than the demangler's own limit.
const DEEPEST: u32 = 256;
/// Back-references let a short name stand for one of any length.
const LONGEST_NAME: usize = 16 << 10;
const LONGEST_SHOWN: usize = 100;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// The same whichever tool recorded it. One that cannot be demangled stays as it is.
pub(super) fn kernel_name(raw: &str) -> String {
    let name = &*plain(raw);
    // AMD's symbols are those of the kernels' descriptors.
    let name = name.strip_suffix(" [clone .kd]").or(name.strip_suffix(".kd")).unwrap_or(name);
    let demangled = || {
        let options = ParseOptions::default().recursion_limit(DEEPEST);
        let symbol = Symbol::new_with_options(name, &options).ok()?;
        let (options, mut text) =
            (DemangleOptions::new().recursion_limit(DEEPEST), Bounded(String::new()));
        symbol.structured_demangle(&mut text, &options).ok().map(|()| text.0)
    };
    let name =
        plain(&name.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| name.into()));
    if name.is_empty() { "(unnamed)".to_owned() } else { name }
}

/// Without its result, its parameters and the namespaces.
pub(crate) fn short_name(name: &str) -> String {
    static SCOPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\(anonymous namespace\)|<unnamed>|\w+)::").expect("the pattern is valid")
    });
    let mut depth = 0;
    let parameters = name.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let is_call = |&at: &usize| name.ends_with(')') && at > 0 && !name[..at].ends_with(' ');
    let Some(at) = parameters.filter(is_call) else { return shortened(name, LONGEST_SHOWN) };
    let bare = shortened(name[..at].trim_start_matches("void "), 10 * LONGEST_SHOWN);
    shortened(&SCOPES.replace_all(&bare, ""), LONGEST_SHOWN)
}

/// The first that fits counts, since attention's kernels and fused collectives mention GEMMs too.
const KINDS: [(Kind, &str); 4] = [
    (
        Kind::Collective,
        "nccl rccl oneccl mscclpp nvshmem allreduce all_reduce allgather all_gather reducescatter \
         reduce_scatter alltoall all_to_all cross_device_reduce",
    ),
    (Kind::Attention, "flash fmha attention attn sdpa"),
    (
        Kind::MatrixProduct,
        "gemm gemv matmul mul_mat cijk_ nvjet xmma wmma splitkreduce triton_tem_ triton_mm",
    ),
    (Kind::Copy, "memcpy memset copybuffer fillbuffer direct_copy batchedcopy copyscalarfunc"),
];

pub(super) fn kind_of(kernel: &str) -> Kind {
    let name = kernel.to_lowercase();
    let fits = |(_, words): &(Kind, &str)| words.split(' ').any(|word| name.contains(word));
    KINDS.into_iter().find(fits).map_or(Kind::Other, |(kind, _)| kind)
}

/// Every source's copies get these names, so that they compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
pub enum CopyKind {
    #[strum(serialize = "copy host to device")]
    Upload,
    #[strum(serialize = "copy device to host")]
    Download,
    #[strum(serialize = "copy within a device")]
    WithinDevice,
    #[strum(serialize = "copy between devices")]
    BetweenDevices,
    #[strum(serialize = "other copy")]
    Other,
    #[strum(serialize = "memory fill")]
    Fill,
    #[strum(serialize = "map or unmap")]
    Map,
}

impl CopyKind {
    /// From a name such as `Memcpy HtoD (Pageable -> Device)` or `[CUDA memcpy Device-to-Host]`.
    pub(super) fn named(name: &str) -> Self {
        let name = name.to_lowercase().replace(['-', '_', ' '], "");
        let words = [
            (Self::Fill, "memset fill"),
            (Self::Upload, "htod htoa hosttodevice hosttoarray h2d m2d"),
            (Self::Download, "dtoh atoh devicetohost arraytohost d2h d2m"),
            (Self::BetweenDevices, "ptop peertopeer p2p betweendevices"),
            (Self::WithinDevice, "dtod atod dtoa devicetodevice d2d withinadevice"),
        ];
        let fits = |(_, words): &(Self, &str)| words.split(' ').any(|word| name.contains(word));
        words.into_iter().find(fits).map_or(Self::Other, |(kind, _)| kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_and_others_are_kept() {
        for (raw, name, short) in [
            ("_Z5saxpyifPfS_", "saxpy(int, float, float*, float*)", "saxpy"),
            ("_ZN2ns4scanIfLi4EEEvPT_.kd", "void ns::scan<float, 4>(float*)", "scan<float, 4>"),
            ("add(int) [clone .kd]", "add(int)", "add"),
            ("_Znot", "_Znot", "_Znot"),
            ("i", "i", "i"),
            ("step (warm)", "step (warm)", "step (warm)"),
            ("é)", "é)", "é)"),
            ("a\x1b[2Jb", "a\u{fffd}[2Jb", "a\u{fffd}[2Jb"),
        ] {
            assert_eq!((&*kernel_name(raw), &*short_name(name)), (name, short));
        }
    }

    #[test]
    fn names_that_nest_or_grow_without_end_stay_mangled() {
        let deep = format!("_Z1f{}i", "P".repeat(5000));
        let doubling: String = (0..34).map(|at| format!("S_IS{0}_S{0}_E", radix_36(at))).collect();
        for raw in [deep, format!("_Z1f1pIiiE{doubling}")] {
            assert_eq!(kernel_name(&raw), raw);
        }
    }

    fn radix_36(digit: u32) -> char {
        char::from_digit(digit, 36).unwrap().to_ascii_uppercase()
    }

    #[test]
    fn each_vendors_kernels_fall_into_the_same_kinds() {
        for (name, kind) in [
            ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_NNT", Kind::MatrixProduct),
            ("Cijk_Ailk_Bljk_BBS_BH_MT256x224x64", Kind::MatrixProduct),
            ("ampere_sgemm_128x64_nn", Kind::MatrixProduct),
            ("fmha_cutlassF_bf16_aligned<cutlass::gemm::GemmShape>", Kind::Attention),
            ("attn_fwd", Kind::Attention),
            ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", Kind::Collective),
            ("__amd_rocclr_copyBuffer", Kind::Copy),
            ("vectorized_elementwise_kernel<4, FillFunctor<float>>", Kind::Other),
        ] {
            assert_eq!(kind_of(name), kind, "{name}");
        }
    }
}
