//! DLPack tensors as Python passes them.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::NonNull;

use accelkit_tensor::dlpack::{Layout, Tensor, or_park};
use pyo3::ffi;
use pyo3::prelude::*;

const FRESH: &CStr = c"dltensor";
const TAKEN: &CStr = c"used_dltensor";

/// The address, the device, the element's type, the shape and the strides.
type Fields = (usize, (i32, i32), (u8, u8, u16), Vec<i64>, Vec<i64>);

/// A library may give memory back on a thread that does not hold the GIL.
struct Owner(Option<Py<PyAny>>);

impl Drop for Owner {
    fn drop(&mut self) {
        type Acquire = unsafe extern "C-unwind" fn() -> ffi::PyGILState_STATE;
        type Release = unsafe extern "C-unwind" fn(*mut ffi::PyObject);
        let Some(owner) = self.0.take() else { return };
        // SAFETY: the types differ only in allowing an unwind, and the reference is ours.
        Python::try_attach(|_| unsafe {
            let acquire: unsafe extern "C" fn() -> _ = ffi::PyGILState_Ensure;
            let release: unsafe extern "C" fn(_) = ffi::Py_DecRef;
            let acquire: Acquire = std::mem::transmute(acquire);
            let release: Release = std::mem::transmute(release);
            // Within one of our own calls PyO3 takes the GIL to be held. But a garbage collection
            // may begin there, and torch lets go of the GIL while it frees a tensor.
            or_park(|| {
                let state = std::hint::black_box(acquire)();
                std::hint::black_box(release)(owner.into_ptr());
                ffi::PyGILState_Release(state);
            });
        });
    }
}

/// A capsule for memory that lives as long as `owner`.
///
/// # Safety
/// The layout must lie within that memory, because whoever takes the capsule will trust it.
#[pyfunction]
pub unsafe fn lend(py: Python<'_>, owner: Py<PyAny>, layout: Fields) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that still has this name owns its tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, FRESH.as_ptr()) != 0 {
                let raw = NonNull::new(ffi::PyCapsule_GetPointer(capsule, FRESH.as_ptr()).cast());
                drop(raw.map(|raw| Tensor::from_raw(raw)));
            }
        }
    }
    let (address, device, element, shape, strides) = layout;
    let layout = Layout { address, device: device.into(), element, shape, strides };
    let raw = Tensor::lend(layout, Owner(Some(owner))).into_raw();
    // SAFETY: the name is static, and the capsule takes over the tensor.
    unsafe {
        let capsule = ffi::PyCapsule_New(raw.as_ptr().cast(), FRESH.as_ptr(), Some(destroy));
        Bound::from_owned_ptr_or_err(py, capsule)
    }
}

/// Another library's memory, held for as long as this lives.
#[pyclass(frozen)]
pub struct Lent(Tensor);

#[pymethods]
impl Lent {
    #[new]
    fn new(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        // SAFETY: Python checks the type and the name, and the new name tells the producer that the
        // tensor is ours.
        unsafe {
            let raw =
                NonNull::new(ffi::PyCapsule_GetPointer(capsule.as_ptr(), FRESH.as_ptr()).cast());
            let raw = raw.ok_or_else(|| PyErr::fetch(capsule.py()))?;
            ffi::PyCapsule_SetName(capsule.as_ptr(), TAKEN.as_ptr());
            Ok(Self(Tensor::from_raw(raw)))
        }
    }

    fn layout(&self) -> Fields {
        let Layout { address, device, element, shape, strides } = self.0.layout();
        (address, device.into(), element, shape, strides)
    }
}
