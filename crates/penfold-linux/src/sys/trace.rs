//! The little of `ptrace` that it takes to restart an interrupted call.

use std::ffi::c_int;

use rustix::io::Result;
use rustix::process::Pid;

use super::{address, call, word};

/// Only here can a tracer still change how an interrupted call ends. On AArch64 the kernel has
/// decided that before the tracer is told.
pub const CAN_RESTART: bool = cfg!(target_arch = "x86_64");

/// Places in x86-64's `user_regs_struct`.
const RESULT: usize = 10;
const NUMBER: usize = 15;
const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
const CODE_SEGMENT: usize = 17;
const REGISTERS: usize = 27;
const SIXTY_FOUR_BIT_CODE: u64 = 0x33;

/// The kernel's own results: restart only under `SA_RESTART`, and restart always.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOINTR: i64 = -513;

fn request(request: impl Into<i128>, thread: Pid, place: usize, value: usize) -> Result<()> {
    // SAFETY: every request that comes here takes integers, and touches none of this memory.
    unsafe {
        call(
            libc::SYS_ptrace,
            [word(request), word(thread.as_raw_pid()), place, value],
        )
    }
    .map(drop)
}

/// Traces a process and all that it starts, without stopping it.
pub fn seize(process: Pid) -> Result<()> {
    let options = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    request(libc::PTRACE_SEIZE, process, 0, word(options))
}

/// Lets a stopped thread go on, and delivers a signal unless that is 0.
pub fn resume(thread: Pid, signal: c_int) -> Result<()> {
    request(libc::PTRACE_CONT, thread, 0, word(signal))
}

/// Leaves a thread in its job's stop, from which `SIGCONT` wakes it.
pub fn leave_stopped(thread: Pid) -> Result<()> {
    request(libc::PTRACE_LISTEN, thread, 0, 0)
}

/// The number and arguments of the call that the signal now being delivered has interrupted.
pub fn interrupted_call(thread: Pid) -> Option<(i64, [u64; 6])> {
    const PTRACE_GETREGS: usize = 12;
    let mut registers = [0u64; REGISTERS];
    let given = [
        PTRACE_GETREGS,
        word(thread.as_raw_pid()),
        0,
        address(&raw mut registers),
    ];
    CAN_RESTART.then_some(())?;
    // SAFETY: on x86-64 the array has the size of `user_regs_struct`.
    unsafe { call(libc::SYS_ptrace, given) }.ok()?;
    (registers[RESULT].cast_signed() == ERESTARTSYS
        && registers[CODE_SEGMENT] == SIXTY_FOUR_BIT_CODE)
        .then(|| {
            (
                registers[NUMBER].cast_signed(),
                ARGUMENTS.map(|place| registers[place]),
            )
        })
}

/// Has that call start again after the signal's handler, whatever the handler's flags.
pub fn restart_call(thread: Pid) -> Result<()> {
    request(
        libc::PTRACE_POKEUSER,
        thread,
        RESULT * size_of::<u64>(),
        word(ERESTARTNOINTR),
    )
}
