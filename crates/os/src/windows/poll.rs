//! Sleeping until the console has input.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::System::Threading::WaitForSingleObject;

/// Waits for a key for at most `time`. Returns whether the terminal is still there.
pub fn wait_for_terminal(time: Duration) -> bool {
    let millis = time.as_millis().try_into().unwrap_or(u32::MAX);
    // SAFETY: the call takes no pointer.
    unsafe { WaitForSingleObject(io::stdin().as_raw_handle(), millis) != WAIT_FAILED }
}
