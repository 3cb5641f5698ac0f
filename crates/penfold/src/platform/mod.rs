//! The backends of this system. Both modules offer the same items.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

#[cfg(not(any(target_os = "linux", windows)))]
compile_error!("penfold has backends for Linux and Windows only");

pub(crate) use native::*;
