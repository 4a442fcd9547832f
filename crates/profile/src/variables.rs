//! The variables under which each vendor's runtime loads the tracer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use accelkit_device::tracer_folders;
use accelkit_model::{Code, Device, Problem, Vendor, plain};
use accelkit_tracer::record::{
    Api, FOLDERS_VARIABLE, LIBRARY_VARIABLE, PTI_LIBRARIES, SEARCH_VARIABLE,
};

use crate::library::Library;

const INJECTION: &str = "CUDA_INJECTION64_PATH";
const SDK_VARIABLE: &str = "ROCPROFILER_REGISTER_LIBRARY";

#[derive(Debug, Default)]
pub(crate) struct Variables {
    pub set: BTreeMap<String, String>,
    /// The vendors whose GPUs are here, and will not be traced.
    pub untraced: Vec<(Vendor, Problem)>,
    pub has_pti: bool,
}

pub(crate) fn remedy(api: Api) -> &'static str {
    match api {
        Api::Cupti => {
            "Install CUPTI: `pip install nvidia-cuda-cupti`, or nvidia-cuda-cupti-cu12 for CUDA 12."
        }
        Api::Rocprofiler => {
            "Install rocprofiler-sdk of ROCm 7 or later. With ROCm 6, run `rocprofv3 --kernel-trace` \
             and give its CSV to `accelkit report` or `compare`."
        }
        Api::Pti => {
            "Install PTI: `pip install intel-pti`. Work through OpenCL is traced without it."
        }
        Api::Opencl => "Use one OpenCL loader, of OpenCL 3.0, such as ocl-icd 2.3.",
    }
}

/// Under these, runtimes load the tracer as they start, and it records nothing until a profile begins.
pub fn standby_variables(devices: &[Device]) -> Result<BTreeMap<String, String>, Problem> {
    Ok(Variables::of(None, &Library::get()?.path, devices).set)
}

fn file_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

impl Variables {
    pub(crate) fn of(folder: Option<&Path>, library: &Path, devices: &[Device]) -> Self {
        let (mut variables, library, folders) =
            (Self::default(), library.to_string_lossy(), tracer_folders());
        let has = |vendor| devices.iter().any(|it| it.id.vendor == vendor && it.is_visible());
        let search: Vec<_> =
            folders.iter().filter_map(|it| it.to_str()).filter(|it| !it.contains(':')).collect();
        variables.put(SEARCH_VARIABLE, &search.join(":"));
        variables.put(LIBRARY_VARIABLE, &library);
        folder.iter().for_each(|it| variables.append(FOLDERS_VARIABLE, &it.to_string_lossy()));
        variables.append("OPENCL_LAYERS", &library);
        // The driver takes only one.
        match std::env::var(INJECTION).ok().filter(|other| !other.is_empty() && *other != library) {
            None => variables.put(INJECTION, &library),
            Some(other) if has(Vendor::Nvidia) => {
                let message =
                    plain(&format!("CUDA is not traced, since {INJECTION} names {other}"));
                let remedy = "Run it outside the other profiler, or unset that variable.";
                variables
                    .untraced
                    .push((Vendor::Nvidia, Problem::new(Code::TracerInUse, message, remedy)));
            }
            Some(_) => {}
        }
        let system = ["/usr/lib64", "/usr/lib", "/usr/lib/x86_64-linux-gnu", "/usr/local/lib"]
            .map(PathBuf::from);
        let all = || folders.iter().chain(&system);
        if has(Vendor::Intel) {
            variables.has_pti = all().any(|folder| file_in(folder, PTI_LIBRARIES).is_some());
            match variables.has_pti {
                true => variables.append("LD_PRELOAD", &library),
                false => variables.lack(
                    Vendor::Intel,
                    Api::Pti,
                    "Level Zero is not traced, since libpti_view was not found",
                ),
            }
        }
        if has(Vendor::Amd) {
            // It must be that of the runtime which the program will load, and that is the first.
            let hsa = all().find(|it| {
                file_in(it, &["libhsa-runtime64.so.1", "libhsa-runtime64.so"]).is_some()
            });
            let sdk = hsa
                .and_then(|it| file_in(it, &["librocprofiler-sdk.so.1", "librocprofiler-sdk.so"]));
            variables.ask_rocm(std::env::var_os(SDK_VARIABLE).map(PathBuf::from).or(sdk), &library);
        }
        variables
    }

    /// ROCm aborts a program that asks for a tool and lacks the SDK. A preloaded tracer is such a request.
    fn ask_rocm(&mut self, sdk: Option<PathBuf>, library: &str) {
        if let Some(sdk) = sdk {
            self.put(SDK_VARIABLE, &sdk.to_string_lossy());
            return self.append("ROCP_TOOL_LIBRARIES", library);
        }
        if self.has_pti {
            self.put("ROCPROFILER_REGISTER_ENABLED", "0");
        }
        self.lack(
            Vendor::Amd,
            Api::Rocprofiler,
            "HIP is not traced, since its ROCm has no librocprofiler-sdk",
        );
    }

    fn lack(&mut self, vendor: Vendor, api: Api, message: &str) {
        self.untraced.push((vendor, Problem::new(Code::NoTracer, message, remedy(api))));
    }

    fn put(&mut self, name: &str, value: &str) {
        self.set.insert(name.to_owned(), value.to_owned());
    }

    fn append(&mut self, name: &str, entry: &str) {
        let inherited = std::env::var(name).unwrap_or_default();
        let kept = inherited.split(':').filter(|it| !it.is_empty() && *it != entry);
        self.put(name, &kept.chain([entry]).collect::<Vec<_>>().join(":"));
    }
}
