//! The few methods of DXGI's interfaces that we call. The library is loaded from the system's folder, since
//! games leave their own beside programs.

use std::ffi::c_void;
use std::io;
use std::path::Path;
use std::ptr::{NonNull, null_mut};

use windows_sys::core::{GUID, HRESULT};

use crate::adapters::{Budget, DisplayAdapter};
use crate::windows::handles::text_of;
use crate::windows::loader;

const IDXGIFACTORY1: GUID = GUID::from_u128(0x770aae78_f26f_4dba_a829_253c83d1b387);
const IDXGIADAPTER3: GUID = GUID::from_u128(0x645967a4_1392_4310_a798_8053ce3e93fd);
const DXGI_ERROR_NOT_FOUND: HRESULT = 0x887a_0002_u32 as HRESULT;
const DXGI_ADAPTER_FLAG_SOFTWARE: u32 = 2;
const DXGI_MEMORY_SEGMENT_GROUP_LOCAL: u32 = 0;

// Places in the interfaces' tables.
const QUERY_INTERFACE: usize = 0;
const RELEASE: usize = 2;
const ENUM_ADAPTERS1: usize = 12;
const GET_DESC1: usize = 10;
const QUERY_VIDEO_MEMORY_INFO: usize = 14;

type This = *mut c_void;

/// `DXGI_ADAPTER_DESC1`.
#[repr(C)]
struct Description {
    name: [u16; 128],
    vendor_id: u32,
    device_id: u32,
    subsystem_and_revision: [u32; 2],
    dedicated_video_bytes: u64,
    dedicated_system_bytes: u64,
    shared_system_bytes: u64,
    luid: u64,
    flags: u32,
}

/// One reference to a COM object.
#[derive(Debug)]
struct Interface(NonNull<c_void>);

fn succeeded(call: &str, status: HRESULT) -> io::Result<()> {
    if status < 0 { Err(io::Error::other(format!("{call} failed ({status:#x})"))) } else { Ok(()) }
}

impl Interface {
    /// # Safety
    /// Unless it fails, `get` must store a reference that is ours.
    unsafe fn from(call: &str, get: impl FnOnce(*mut This) -> HRESULT) -> io::Result<Option<Self>> {
        let mut this = null_mut();
        match get(&mut this) {
            DXGI_ERROR_NOT_FOUND => Ok(None),
            status => succeeded(call, status).map(|()| NonNull::new(this).map(Self)),
        }
    }

    /// # Safety
    /// `F` must be the type of the method at this place.
    unsafe fn method<F: Copy>(&self, place: usize) -> F {
        // SAFETY: an object begins with the address of its table.
        unsafe { self.0.cast::<*const F>().read().add(place).read() }
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        // SAFETY: every interface has this method, and the reference is ours.
        unsafe { self.method::<unsafe extern "system" fn(This) -> u32>(RELEASE)(self.0.as_ptr()) };
    }
}

#[derive(Debug)]
pub(super) struct Adapter {
    /// An `IDXGIAdapter1`.
    interface: Interface,
    pub luid: u64,
}

impl Adapter {
    pub(super) fn budget(&self) -> io::Result<Budget> {
        type QueryInterface = unsafe extern "system" fn(This, *const GUID, *mut This) -> HRESULT;
        type Query = unsafe extern "system" fn(This, u32, u32, *mut [u64; 4]) -> HRESULT;
        let (first, mut info) = (&self.interface, [0; 4]);
        // SAFETY: these are the methods' types. `DXGI_QUERY_VIDEO_MEMORY_INFO` is four such numbers.
        unsafe {
            let convert = first.method::<QueryInterface>(QUERY_INTERFACE);
            let third = Interface::from("QueryInterface", |out| {
                convert(first.0.as_ptr(), &IDXGIADAPTER3, out)
            })?;
            let third = third.ok_or(io::ErrorKind::Unsupported)?;
            let query = third.method::<Query>(QUERY_VIDEO_MEMORY_INFO);
            let status = query(third.0.as_ptr(), 0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &mut info);
            succeeded("QueryVideoMemoryInfo", status)?;
        }
        Ok(Budget { granted_bytes: info[0], used_bytes: info[1] })
    }
}

fn factory() -> io::Result<Option<Interface>> {
    type Create = unsafe extern "system" fn(*const GUID, *mut This) -> HRESULT;
    // SAFETY: it is the system's own library, which stays loaded, and this is the function's type.
    unsafe {
        let library = match loader::open(Path::new("dxgi.dll")) {
            Ok(library) => Box::leak(Box::new(library)),
            Err((true, _)) => return Ok(None),
            Err((false, cause)) => return Err(io::Error::other(cause)),
        };
        let create = library.get::<Create>("CreateDXGIFactory1").map_err(io::Error::other)?;
        Interface::from("CreateDXGIFactory1", |out| create(&IDXGIFACTORY1, out))
    }
}

/// Those that are hardware. They have no address yet.
pub(super) fn adapters() -> io::Result<Vec<(Adapter, DisplayAdapter)>> {
    type Enumerate = unsafe extern "system" fn(This, u32, *mut This) -> HRESULT;
    type Describe = unsafe extern "system" fn(This, *mut Description) -> HRESULT;
    let (Some(factory), mut all) = (factory()?, Vec::new()) else { return Ok(Vec::new()) };
    for index in 0.. {
        // SAFETY: these are the methods' types, and zeros are a valid description.
        let (interface, it) = unsafe {
            let enumerate = factory.method::<Enumerate>(ENUM_ADAPTERS1);
            let found =
                Interface::from("EnumAdapters1", |out| enumerate(factory.0.as_ptr(), index, out))?;
            let (Some(interface), mut it) = (found, std::mem::zeroed()) else { break };
            succeeded(
                "GetDesc1",
                interface.method::<Describe>(GET_DESC1)(interface.0.as_ptr(), &mut it),
            )?;
            (interface, it)
        };
        let about = DisplayAdapter {
            address: None,
            name: text_of(&it.name),
            vendor_id: it.vendor_id,
            device_id: it.device_id,
            driver_version: None,
            dedicated_bytes: it.dedicated_video_bytes + it.dedicated_system_bytes,
            shared_bytes: it.shared_system_bytes,
        };
        if it.flags & DXGI_ADAPTER_FLAG_SOFTWARE == 0 {
            all.push((Adapter { interface, luid: it.luid }, about));
        }
    }
    Ok(all)
}
