//! Finds each vendor's matrix library.

use crate::library::Library;
use crate::{Error, places};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blas {
    Cublas,
    Hipblas,
    Onednn,
}

impl Blas {
    /// Loads the library, to show that it and all that it needs are there.
    pub fn check(self) -> Result<(), Error> {
        self.open().map(drop)
    }

    /// What `LD_LIBRARY_PATH` must be before the library is loaded. oneDNN's wheel cannot find its
    /// own dependencies otherwise.
    pub fn loader_path(self) -> Option<String> {
        places::loader_path_to("libdnnl.so.3", (self == Self::Onednn).then(places::oneapi)?)
    }

    pub(crate) fn open(self) -> Result<Library, Error> {
        match self {
            Self::Cublas => Library::open(&["libcublas.so.13", "libcublas.so.12"], places::cuda),
            Self::Hipblas => Library::open(
                &["libhipblas.so.3", "libhipblas.so.2", "libhipblas.so"],
                places::rocm,
            ),
            Self::Onednn => Library::open(&["libdnnl.so.3"], places::oneapi),
        }
    }
}
