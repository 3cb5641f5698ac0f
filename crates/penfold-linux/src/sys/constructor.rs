//! Running before `main`, in whichever program or shared object the library is linked into.

use std::ffi::{CStr, OsStr, c_int, c_void};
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

/// The names by which the loader found the objects that it has loaded; see dl_iterate_phdr(3).
pub fn loaded_objects() -> Vec<PathBuf> {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        names: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader lends a valid entry, whose name is null or a C string. `names` is the
        // vector below, which nothing else uses meanwhile.
        unsafe {
            // musl names the program itself, which is no library.
            let is_program = (*object).dlpi_phdr.addr() as u64 == libc::getauxval(libc::AT_PHDR);
            if !is_program && !(*object).dlpi_name.is_null() {
                let name = CStr::from_ptr((*object).dlpi_name).to_bytes();
                (*names.cast::<Vec<PathBuf>>()).push(OsStr::from_bytes(name).into());
            }
        }
        0
    }
    let mut names = Vec::<PathBuf>::new();
    // SAFETY: the callback is given the vector that it expects, and is not kept.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut names).cast()) };
    names
}

/// Whether this program was started with more privilege than its caller has; see getauxval(3).
pub fn is_privileged() -> bool {
    // SAFETY: getauxval(3) takes any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
