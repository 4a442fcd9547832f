//! The calls that both runtimes have, on bare handles.

use std::ffi::{CStr, c_void};
use std::rc::Rc;

use super::LaunchConfig;
use super::launch_config::{TensorLayout, TensorMap};
use crate::Error;

/// The unsafe methods need live handles of this runtime, and valid ranges of memory.
pub(crate) trait Api: Launches + Peers {
    fn identity(&self) -> Result<Identity, Error>;
    fn compute_units(&self) -> Result<i32, Error>;
    fn free_bytes(&self) -> Result<usize, Error>;
    fn allocate(&self, bytes: usize) -> Result<usize, Error>;
    fn allocate_pinned(&self, bytes: usize) -> Result<usize, Error>;
    /// The least and the greatest priority.
    fn priority_range(&self) -> Result<(i32, i32), Error>;
    fn create_stream(&self, priority: i32) -> Result<usize, Error>;
    fn create_event(&self) -> Result<usize, Error>;

    unsafe fn free(&self, address: usize) -> Result<(), Error>;
    unsafe fn free_pinned(&self, address: usize) -> Result<(), Error>;
    unsafe fn destroy_stream(&self, stream: usize) -> Result<(), Error>;
    unsafe fn destroy_event(&self, event: usize) -> Result<(), Error>;
    unsafe fn stream_priority(&self, stream: usize) -> Result<i32, Error>;
    unsafe fn wait_for_stream(&self, stream: usize) -> Result<(), Error>;
    unsafe fn wait_for_event(&self, event: usize) -> Result<(), Error>;
    unsafe fn record(&self, event: usize, stream: usize) -> Result<(), Error>;
    unsafe fn follow(&self, stream: usize, event: usize) -> Result<(), Error>;
    unsafe fn milliseconds(&self, from: usize, to: usize) -> Result<f32, Error>;
    unsafe fn fill(&self, to: usize, byte: u8, bytes: usize, stream: usize) -> Result<(), Error>;
    unsafe fn upload(
        &self,
        to: usize,
        from: *const c_void,
        bytes: usize,
        stream: usize,
    ) -> Result<(), Error>;
    unsafe fn download(
        &self,
        to: *mut c_void,
        from: usize,
        bytes: usize,
        stream: usize,
    ) -> Result<(), Error>;
    unsafe fn load_module(&self, image: *const c_void) -> Result<usize, Error>;
    unsafe fn unload_module(&self, module: usize) -> Result<(), Error>;
    unsafe fn function(&self, module: usize, name: &CStr) -> Result<usize, Error>;
    /// Without clusters.
    unsafe fn launch(
        &self,
        function: usize,
        config: &LaunchConfig,
        stream: usize,
        arguments: *mut *mut c_void,
    ) -> Result<(), Error>;
}

/// Implements [`Api`] for a type with the fields `table` and `device`, in a module with a `check`.
macro_rules! implement_api {
    (
        $type:ty;
        handles $Address:ident, $Stream:ident, $Event:ident, $Module:ident, $Function:ident;
        device $uuid:ident, $pci:ident, $attribute:ident($units:ident);
        memory $info:ident, $allocate:ident, $free:ident, $pin:ident, $unpin:ident;
        copies $fill:ident, $upload:ident, $download:ident;
        streams $range:ident, $stream:ident($stream_flags:ident), $priority:ident, $finish:ident, $follow:ident, $end_stream:ident;
        events $event:ident($event_flags:ident), $record:ident, $wait:ident, $elapsed:ident, $end_event:ident;
        modules $load:ident, $function:ident, $launch:ident, $unload:ident;
    ) => {
        // SAFETY: in the safe methods, every pointer is to a live value of the declared type. In the
        // others, the caller vouches for the handles and ranges.
        #[allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
        impl $crate::gpu::Api for $type {
            fn identity(&self) -> Result<$crate::gpu::Identity, Error> {
                let uuid = output(|out| check(unsafe { self.table.$uuid(out, self.device) }))?;
                let pci = output(|out: *mut [c_char; 64]| {
                    check(unsafe { self.table.$pci(out.cast(), 32, self.device) })
                })?;
                let uuid = uuid.bytes.map(|byte| byte.to_ne_bytes()[0]);
                Ok($crate::gpu::Identity { uuid, pci: $crate::abi::text(&pci) })
            }
            fn compute_units(&self) -> Result<i32, Error> {
                output(|out| check(unsafe { self.table.$attribute(out, $units, self.device) }))
            }
            fn free_bytes(&self) -> Result<usize, Error> {
                output(|free| check(unsafe { self.table.$info(free, &mut 0) }))
            }
            fn allocate(&self, bytes: usize) -> Result<usize, Error> {
                Ok(output(|out| check(unsafe { self.table.$allocate(out, bytes) }))?.0)
            }
            fn allocate_pinned(&self, bytes: usize) -> Result<usize, Error> {
                Ok(output(|out| check(unsafe { self.table.$pin(out, bytes, 0) }))?
                    .expose_provenance())
            }
            fn priority_range(&self) -> Result<(i32, i32), Error> {
                let (mut least, mut greatest) = (0, 0);
                check(unsafe { self.table.$range(&mut least, &mut greatest) })
                    .map(|()| (least, greatest))
            }
            fn create_stream(&self, priority: i32) -> Result<usize, Error> {
                Ok(output(|out| {
                    check(unsafe { self.table.$stream(out, $stream_flags, priority) })
                })?
                .0)
            }
            fn create_event(&self) -> Result<usize, Error> {
                Ok(output(|out| check(unsafe { self.table.$event(out, $event_flags) }))?.0)
            }
            unsafe fn free(&self, address: usize) -> Result<(), Error> {
                check(self.table.$free($Address(address)))
            }
            unsafe fn free_pinned(&self, address: usize) -> Result<(), Error> {
                check(self.table.$unpin(std::ptr::with_exposed_provenance_mut(address)))
            }
            unsafe fn destroy_stream(&self, stream: usize) -> Result<(), Error> {
                check(self.table.$end_stream($Stream(stream)))
            }
            unsafe fn destroy_event(&self, event: usize) -> Result<(), Error> {
                check(self.table.$end_event($Event(event)))
            }
            unsafe fn stream_priority(&self, stream: usize) -> Result<i32, Error> {
                output(|out| check(self.table.$priority($Stream(stream), out)))
            }
            unsafe fn wait_for_stream(&self, stream: usize) -> Result<(), Error> {
                check(self.table.$finish($Stream(stream)))
            }
            unsafe fn wait_for_event(&self, event: usize) -> Result<(), Error> {
                check(self.table.$wait($Event(event)))
            }
            unsafe fn record(&self, event: usize, stream: usize) -> Result<(), Error> {
                check(self.table.$record($Event(event), $Stream(stream)))
            }
            unsafe fn follow(&self, stream: usize, event: usize) -> Result<(), Error> {
                check(self.table.$follow($Stream(stream), $Event(event), 0))
            }
            unsafe fn milliseconds(&self, from: usize, to: usize) -> Result<f32, Error> {
                output(|out| check(self.table.$elapsed(out, $Event(from), $Event(to))))
            }
            unsafe fn fill(
                &self,
                to: usize,
                byte: u8,
                bytes: usize,
                stream: usize,
            ) -> Result<(), Error> {
                check(self.table.$fill($Address(to), byte, bytes, $Stream(stream)))
            }
            unsafe fn upload(
                &self,
                to: usize,
                from: *const c_void,
                bytes: usize,
                stream: usize,
            ) -> Result<(), Error> {
                check(self.table.$upload($Address(to), from, bytes, $Stream(stream)))
            }
            unsafe fn download(
                &self,
                to: *mut c_void,
                from: usize,
                bytes: usize,
                stream: usize,
            ) -> Result<(), Error> {
                check(self.table.$download(to, $Address(from), bytes, $Stream(stream)))
            }
            unsafe fn load_module(&self, image: *const c_void) -> Result<usize, Error> {
                Ok(output(|out| check(self.table.$load(out, image)))?.0)
            }
            unsafe fn unload_module(&self, module: usize) -> Result<(), Error> {
                check(self.table.$unload($Module(module)))
            }
            unsafe fn function(
                &self,
                module: usize,
                name: &std::ffi::CStr,
            ) -> Result<usize, Error> {
                Ok(output(|out| check(self.table.$function(out, $Module(module), name.as_ptr())))?
                    .0)
            }
            unsafe fn launch(
                &self,
                function: usize,
                config: &$crate::gpu::LaunchConfig,
                stream: usize,
                arguments: *mut *mut c_void,
            ) -> Result<(), Error> {
                let (function, none) = ($Function(function), std::ptr::null_mut());
                let ([x, y, z], [w, h, d]) = (config.grid, config.block);
                check(self.table.$launch(
                    function,
                    x,
                    y,
                    z,
                    w,
                    h,
                    d,
                    config.shared_bytes,
                    $Stream(stream),
                    arguments,
                    none,
                ))
            }
        }
    };
}

/// The calls that involve two devices, which the runtimes spell differently.
pub(crate) trait Peers {
    /// Opens another device, and leaves this one current.
    fn sibling(&self, ordinal: i32) -> Result<Rc<dyn Api>, Error>;
    /// Makes this device current on this thread.
    fn enter(&self) -> Result<(), Error>;
    fn owner(&self) -> Owner;
    /// Lets this device, which is current, reach the other's memory. False if the hardware cannot.
    fn connect(&self, other: Owner) -> Result<bool, Error>;
    /// # Safety
    /// Each address must start `bytes` of its owner's memory, and the stream must be alive.
    unsafe fn copy(
        &self,
        to: (usize, Owner),
        from: (usize, Owner),
        bytes: usize,
        stream: usize,
    ) -> Result<(), Error>;
}

/// A device as its runtime names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub device: i32,
    /// CUDA's alone.
    pub context: usize,
}

/// Where the two runtimes' launches differ. The unsafe methods need live handles.
pub(crate) trait Launches {
    fn tensor_map(&self, address: usize, layout: &TensorLayout) -> Result<TensorMap, Error>;
    unsafe fn allow_shared_bytes(&self, function: usize, bytes: u32) -> Result<(), Error>;
    unsafe fn launch_in_clusters(
        &self,
        function: usize,
        config: &LaunchConfig,
        cluster: [u32; 3],
        stream: usize,
        arguments: *mut *mut c_void,
    ) -> Result<(), Error>;
}

/// How the runtime names its device.
#[derive(Clone, Debug)]
pub struct Identity {
    pub uuid: [u8; 16],
    pub pci: String,
}
