//! Running before `main`, in whichever program or shared object the library is linked into.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

/// Has the C library call a function before `main`, and before constructors of no stated priority.
macro_rules! before_main {
    ($name:ident, $function:path) => {
        // SAFETY: the section holds pointers to C functions, whose arguments this one ignores.
        #[allow(unsafe_code)]
        #[unsafe(link_section = ".init_array.00101")]
        #[used]
        static $name: extern "C" fn() = $function;
    };
}
pub(crate) use before_main;

/// The shared object that holds this code, unless the program's own executable does.
pub fn shared_object() -> Option<PathBuf> {
    let look_up = |address: *const c_void| {
        let mut found = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: dladdr(3) only compares the address, and fills `found` unless it returns 0.
        unsafe { (libc::dladdr(address, found.as_mut_ptr()) != 0).then(|| found.assume_init()) }
    };
    // SAFETY: getauxval(3) takes any key.
    let entry_point = usize::try_from(unsafe { libc::getauxval(libc::AT_ENTRY) }).ok()?;
    let program = look_up(ptr::without_provenance(entry_point))?;
    let own = look_up(shared_object as *const c_void)?;
    if own.dli_fbase == program.dli_fbase || own.dli_fname.is_null() {
        return None;
    }
    // SAFETY: the name is a C string that lives while the object is loaded, and this code is in it.
    let name = unsafe { CStr::from_ptr(own.dli_fname) };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Whether this program was started with more privilege than its caller has; see getauxval(3).
pub fn is_privileged() -> bool {
    // SAFETY: getauxval(3) takes any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
