//! Finding a shared library.

use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};

use accelkit_model::printable;
use accelkit_os::loader;
use accelkit_os::recording::{self, Entry};

use crate::names::{is_file_of, on_this_system};
use crate::{Error, places};

/// The paths at which a library may be, in a folder or else on the loader's path.
fn paths_of(names: &[&'static str], folder: Option<&Path>) -> Vec<PathBuf> {
    let paths = |name: &str| match name.strip_suffix('*') {
        None => vec![folder.unwrap_or(Path::new("")).join(name)],
        Some(start) => {
            let folder = folder.map(Path::to_owned).or_else(loader::system_folder);
            folder.map(|folder| places::matching(&folder, start)).unwrap_or_default()
        }
    };
    on_this_system(names).into_iter().flat_map(paths).collect()
}

/// A library that stays loaded for the life of the process: vendors' threads run on in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Library(&'static libloading::Library);

impl Library {
    /// Tries each name on the loader's path and then in each folder. List versioned names first.
    pub(crate) fn open(
        names: &[&'static str],
        folders: fn() -> Vec<PathBuf>,
    ) -> Result<Self, Error> {
        // SAFETY: the closure keeps nothing.
        unsafe { Self::open_if(names, folders, &|_| Ok(())) }
    }

    /// As [`Self::open`], but a copy that `accept` refuses is unloaded, and the search goes on.
    ///
    /// # Safety
    /// `accept` must keep nothing of a library that it refuses.
    pub(crate) unsafe fn open_if(
        names: &[&'static str],
        folders: fn() -> Vec<PathBuf>,
        accept: &dyn Fn(Self) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let in_folders = std::iter::once_with(|| {
            let mut folders = folders();
            folders.push(places::WSL.into());
            folders.retain(|folder| folder.is_absolute() && folder.is_dir());
            folders.iter().for_each(|folder| loader::find_dependencies_in(folder));
            folders.iter().flat_map(|folder| paths_of(names, Some(folder))).collect::<Vec<_>>()
        });
        let library = on_this_system(names)[0];
        let mut outcome = Error::NotInstalled { library };
        for path in paths_of(names, None).into_iter().chain(in_folders.flatten()) {
            let kept = Self::load_owned(&path).map(Box::new).and_then(|held| {
                // SAFETY: the caller ends the loan before the box, or else the box is leaked.
                accept(Self(unsafe { &*std::ptr::from_ref(&*held) }))
                    .map_err(|cause| (false, cause))?;
                Ok(Self(Box::leak(held)))
            });
            let note = |loaded| {
                let name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                recording::note(|| Entry::Library { name: name(), loaded });
            };
            let (absent, cause) = match kept.inspect(|_| note(true)) {
                Ok(loaded) => return Ok(loaded),
                Err(failure) => failure,
            };
            if !absent && matches!(outcome, Error::NotInstalled { .. }) {
                note(false);
                outcome = Error::Unloadable { library, cause: printable(cause.as_bytes()) };
            }
        }
        Err(outcome)
    }

    fn load(path: &Path) -> Option<Self> {
        Self::load_owned(path).ok().map(|loaded| Self(Box::leak(Box::new(loaded))))
    }

    fn load_owned(path: &Path) -> Result<libloading::Library, (bool, String)> {
        // SAFETY: loading runs the library's initialisers, which is why callers are children.
        unsafe { loader::open(path) }
            .inspect(|_| tracing::debug!("loaded {}", path.display()))
            .inspect_err(|(_, cause)| tracing::debug!("did not load {cause}"))
    }

    /// The first of `names` in the folder of the file that defines `symbol`, or else on the loader's path.
    pub(crate) fn sibling(self, symbol: &CStr, names: &[&'static str]) -> Option<Self> {
        // SAFETY: the symbol is only used as an address, and its library stays loaded.
        let file = unsafe { loader::file_holding(*self.0.get::<*const c_void>(symbol).ok()?) }?;
        let beside = paths_of(names, file.parent()).into_iter();
        let loaded = beside.filter(|path| path.is_absolute()).find_map(|path| Self::load(&path));
        loaded.or_else(|| Self::open(names, Vec::new).ok())
    }

    /// The copy of a library that this process has loaded already, if any.
    pub(crate) fn present(stem: &str) -> Option<Self> {
        Self::load(Self::loaded_files(stem).first()?)
    }

    /// The files in this process that are this library.
    pub(crate) fn loaded_files(stem: &str) -> Vec<PathBuf> {
        let mut files = loader::loaded_files();
        files.retain(|path| is_file_of(stem, path));
        files
    }

    /// Lends a library to `ask`, without loading it.
    ///
    /// # Safety
    /// Neither the library nor a function from it may be used after `ask` returns.
    pub(crate) unsafe fn if_loaded<T>(path: &Path, ask: fn(Self) -> T) -> Option<T> {
        let held = Box::new(loader::if_loaded(path)?);
        // SAFETY: the caller ends the loan before the box.
        Some(ask(Self(unsafe { &*std::ptr::from_ref(&*held) })))
    }

    /// # Safety
    /// `F` must be the function pointer type of the symbol.
    pub(crate) unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.ok().map(|symbol| *symbol)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_and_broken_libraries_are_different_answers() {
        let absent = Library::open(&["libaccelkit-absent.so.1"], Vec::new).unwrap_err();
        assert!(matches!(absent, Error::NotInstalled { .. }), "{absent}");
        let broken = Library::open(&["Cargo.toml"], || vec![env!("CARGO_MANIFEST_DIR").into()]);
        assert!(matches!(broken, Err(Error::Unloadable { .. })), "{broken:?}");
    }
}
