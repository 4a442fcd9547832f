//! Python's buffers, within the stable ABI of Python 3.10.
//!
//! `PyObject_GetBuffer` joined that ABI in 3.11, so it is looked up at run time, and only there. On
//! 3.10 the same facts come from a `memoryview`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;

use accelkit_collective::{Buffer, Element};
use accelkit_os::loader::global_symbol;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi::{PyErr_Clear, PyObject};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyMemoryView;

const WRITABLE: c_int = 0x1;
const FORMAT: c_int = 0x4;
const C_CONTIGUOUS: c_int = 0x38;

#[repr(C)]
struct View {
    start: *mut c_void,
    owner: *mut PyObject,
    bytes: isize,
    width: isize,
    is_read_only: c_int,
    dimensions: c_int,
    format: *const c_char,
    rest: [usize; 4],
}

type GetBuffer = unsafe extern "C" fn(*mut PyObject, *mut View, c_int) -> c_int;
type Release = unsafe extern "C" fn(*mut View);
/// Gone from the headers and from Windows' import libraries, but part of the stable ABI.
type AsBuffer = unsafe extern "C" fn(*mut PyObject, *mut *mut c_void, *mut isize) -> c_int;

fn buffer_functions(py: Python<'_>) -> Option<(GetBuffer, Release)> {
    static FOUND: OnceLock<Option<(GetBuffer, Release)>> = OnceLock::new();
    *FOUND.get_or_init(|| {
        if py.version_info() < (3, 11) {
            return None;
        }
        // SAFETY: these are the functions' types in the stable ABI, and a null address is `None`.
        unsafe {
            let get =
                transmute::<*mut c_void, Option<GetBuffer>>(global_symbol(c"PyObject_GetBuffer"));
            get.zip(transmute::<*mut c_void, Option<Release>>(global_symbol(c"PyBuffer_Release")))
        }
    })
}

fn name(format: &[u8], width: isize) -> Option<&'static str> {
    let size = width.trailing_zeros() as usize;
    let native = format.strip_prefix(b"<").or(format.strip_prefix(b"@")).unwrap_or(format);
    match native {
        b"f" => Some("float32"),
        b"d" => Some("float64"),
        b"e" => Some("float16"),
        b"?" => Some("bool"),
        [b'b' | b'h' | b'i' | b'l' | b'q'] => {
            ["int8", "int16", "int32", "int64"].get(size).copied()
        }
        [b'B' | b'H' | b'I' | b'L' | b'Q'] => {
            ["uint8", "uint16", "uint32", "uint64"].get(size).copied()
        }
        _ => None,
    }
}

/// Lends an object's memory to `work`, if it is aligned plain numbers in one piece.
pub fn with_buffer<T>(
    of: &Bound<'_, PyAny>,
    is_written: bool,
    work: impl FnOnce(Buffer, (&'static str, Element)) -> T,
) -> Option<T> {
    let lend = |start: *mut c_void, bytes: isize, format: &[u8], width: isize| {
        let buffer = Buffer::host(start.expose_provenance(), bytes as usize);
        let name = name(format, width).filter(|_| buffer.address.is_multiple_of(width as usize))?;
        Some(work(buffer, (name, Element::new(name, width as u32))))
    };
    let Some((get, release)) = buffer_functions(of.py()) else {
        return through_memoryview(of, is_written, lend).ok().flatten();
    };
    let flags = FORMAT | C_CONTIGUOUS | if is_written { WRITABLE } else { 0 };
    // SAFETY: zeros are a valid view, Python fills it, and it stays in place until its release.
    unsafe {
        let mut view: View = std::mem::zeroed();
        if get(of.as_ptr(), &raw mut view, flags) != 0 {
            PyErr_Clear();
            return None;
        }
        let format = if view.format.is_null() { c"B" } else { CStr::from_ptr(view.format) };
        let outcome = lend(view.start, view.bytes, format.to_bytes(), view.width);
        release(&raw mut view);
        outcome
    }
}

/// Gives `lend` the start, the bytes, the format and the width. Fails unless it is in one piece.
fn through_memoryview<T>(
    of: &Bound<'_, PyAny>,
    is_written: bool,
    lend: impl FnOnce(*mut c_void, isize, &[u8], isize) -> T,
) -> PyResult<T> {
    let (py, view) = (of.py(), PyMemoryView::from(of)?);
    static FOUND: OnceLock<[Option<AsBuffer>; 2]> = OnceLock::new();
    let names = [c"PyObject_AsReadBuffer", c"PyObject_AsWriteBuffer"];
    // SAFETY: this is the functions' type, and a null address is `None`.
    let find = |name| unsafe { transmute::<*mut c_void, Option<AsBuffer>>(global_symbol(name)) };
    let ask = FOUND.get_or_init(|| names.map(find))[usize::from(is_written)];
    let ask = ask.ok_or_else(|| PyBufferError::new_err("Python exports no buffer functions"))?;
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the pointers are to live values, and `view` holds the memory until this returns.
    if unsafe { ask(view.as_ptr(), &mut start, &mut bytes) } != 0 {
        return Err(PyErr::fetch(py));
    }
    let format: PyBackedStr = view.getattr(intern!(py, "format"))?.extract()?;
    let width = view.getattr(intern!(py, "itemsize"))?.extract()?;
    Ok(lend(start, bytes, format.as_bytes(), width))
}

/// Its address, its bytes, and its elements' name. They hold while it has a `memoryview`.
#[pyfunction]
pub fn plain_buffer(
    of: &Bound<'_, PyAny>,
    is_written: bool,
) -> Option<(usize, usize, &'static str)> {
    with_buffer(of, is_written, |buffer, (name, _)| (buffer.address, buffer.bytes, name))
}
