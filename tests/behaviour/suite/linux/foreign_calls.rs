//! System calls in the 32-bit convention, which has numbers of its own.

use libc::{AF_VSOCK, EFAULT, EINVAL, ENOSYS, ENOTTY, EPERM};

use crate::harness::*;

/// Each has its number from the kernel's `syscall_32.tbl`, and arguments that the kernel rejects
/// before it does anything. That error shows that the call arrived. Then comes the filter's.
const CALLS: [(&str, [i32; 3], i32, i32); 9] = [
    ("ioctl(TIOCSTI)", [54, 0, 0x5412], ENOTTY, EPERM),
    ("socketcall(SYS_SOCKET)", [102, 1, 0], EFAULT, EPERM),
    ("add_key", [286, 0, 0], EFAULT, EPERM),
    ("request_key", [287, 0, 0], EFAULT, EPERM),
    ("keyctl", [288, i32::MAX, 0], libc::EOPNOTSUPP, EPERM),
    ("bpf", [357, i32::MAX, 0], EINVAL, EPERM),
    ("socket", [359, AF_VSOCK, -1], EINVAL, EPERM),
    ("socketpair", [360, AF_VSOCK, -1], EINVAL, EPERM),
    ("io_uring_setup", [425, 1, 0], EFAULT, ENOSYS),
];

const GETPID: &str = "call32 20 0 0";

#[apply(case)]
fn the_filter_refuses_the_same_to_32_bit_code(scene: &mut Scene) {
    // A kernel without the convention answers with SIGSEGV.
    let trial = Done::of(&mut scene.command((probe_path(), GETPID)));
    if !trial.status.success() {
        skip("needs 32-bit system calls");
    }
    let (mut inside, mut outside) = (scene.enter(""), scene.outside());
    assert!(inside.does(GETPID).parse::<i32>().unwrap() > 0);
    for (name, [number, first, second], from_the_kernel, from_the_filter) in CALLS {
        let step = format!("call32 {number} {first} {second}");
        assert_eq!(inside.does(&step), (-from_the_filter).to_string(), "{name}");
        if outside.does(&step) != (-from_the_kernel).to_string() {
            skip_part(format!("needs a host that allows {name}"));
        }
    }
}
