//! hiprtc, which compiles device code at run time.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;

use accelkit_model::{Logged, printable};

use super::open_part;
use super::sys::*;
use crate::abi::{Returned, output};
use crate::{Error, ErrorKind};

const NAMES: [&str; 3] = ["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"];
const LOG_KEPT: usize = 600;

fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    match returned? {
        Returned { value: 0, .. } => Ok(()),
        Returned { function, value } => {
            Err(Error::call(function, value, "hiprtc error", ErrorKind::Other))
        }
    }
}

/// Loads it, to show that it is there.
pub fn check_compiler() -> Result<(), Error> {
    open_part(&NAMES).map(drop)
}

/// A code object for `target`, such as `gfx942`, or else for the current device.
pub fn compile(source: &str, target: Option<&str>) -> Result<Vec<u8>, Error> {
    let table = Table::load(open_part(&NAMES)?);
    let text = |text: &str| CString::new(text).unwrap_or_default();
    let (source, target) =
        (text(source), target.map(|name| text(&format!("--offload-arch={name}"))));
    let mut options: Vec<*const c_char> =
        [c"-O3"].into_iter().chain(target.as_deref()).map(|it| it.as_ptr()).collect();
    // SAFETY: the strings outlive the program, and each buffer has the size that was asked for.
    unsafe {
        let name = c"kernel.hip".as_ptr();
        let mut program = output(|out| {
            check(table.hiprtcCreateProgram(out, source.as_ptr(), name, 0, null_mut(), null_mut()))
        })?;
        let code = || match check(table.hiprtcCompileProgram(
            program,
            options.len() as i32,
            options.as_mut_ptr(),
        )) {
            Err(error) if error.is(HIPRTC_ERROR_COMPILATION) => {
                let mut log = vec![
                    0u8;
                    output(|out| check(table.hiprtcGetProgramLogSize(program, out)))?
                        + 1
                ];
                check(table.hiprtcGetProgramLog(program, log.as_mut_ptr().cast()))?;
                Err(Error::Compile { log: printable(&log[..log.len().min(LOG_KEPT)]) })
            }
            compiled => {
                compiled?;
                let mut code =
                    vec![0u8; output(|out| check(table.hiprtcGetCodeSize(program, out)))?];
                check(table.hiprtcGetCode(program, code.as_mut_ptr().cast())).map(|()| code)
            }
        };
        let code = { code }();
        check(table.hiprtcDestroyProgram(&mut program)).logged();
        code
    }
}
