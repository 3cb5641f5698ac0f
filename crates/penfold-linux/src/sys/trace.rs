//! The little of ptrace(2) that it takes to restart an interrupted call.

use std::ffi::{c_int, c_long};

use rustix::io::Result;
use rustix::process::Pid;

use super::checked;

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

/// A call that a signal has interrupted, or that has just returned.
pub struct StoppedCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

fn request(request: impl Into<c_long>, thread: Pid, place: usize, value: c_long) -> Result<()> {
    let (request, thread) = (request.into(), c_long::from(thread.as_raw_pid()));
    // SAFETY: every request that this file gives here takes integers, and touches none of this memory.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, place, value) }).map(drop)
}

/// Traces a process and all that it starts, without stopping it. Each thread stops before it exits.
pub fn seize(process: Pid) -> Result<()> {
    let options = libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXIT;
    request(libc::PTRACE_SEIZE, process, 0, options.into())
}

/// Lets a stopped thread go on, and delivers a signal unless that is 0.
pub fn resume(thread: Pid, signal: c_int) -> Result<()> {
    request(libc::PTRACE_CONT, thread, 0, signal.into())
}

/// Leaves a thread in its job's stop, from which `SIGCONT` wakes it.
pub fn leave_stopped(thread: Pid) -> Result<()> {
    request(libc::PTRACE_LISTEN, thread, 0, 0)
}

pub fn detach(thread: Pid) -> Result<()> {
    request(libc::PTRACE_DETACH, thread, 0, 0)
}

/// The call of a 64-bit thread that has stopped for a signal.
pub fn stopped_call(thread: Pid) -> Option<StoppedCall> {
    const PTRACE_GETREGS: c_long = 12;
    CAN_RESTART.then_some(())?;
    let mut registers = [0u64; REGISTERS];
    let (thread, place) = (c_long::from(thread.as_raw_pid()), &raw mut registers);
    // SAFETY: on x86-64 the array has the size of `user_regs_struct`.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, PTRACE_GETREGS, thread, 0usize, place) })
        .ok()?;
    let call = StoppedCall {
        number: registers[NUMBER].cast_signed(),
        arguments: ARGUMENTS.map(|place| registers[place]),
        result: registers[RESULT].cast_signed(),
    };
    (call.number >= 0 && registers[CODE_SEGMENT] == SIXTY_FOUR_BIT_CODE).then_some(call)
}

/// Changes the result of that call.
pub fn set_result(thread: Pid, result: i64) -> Result<()> {
    request(
        libc::PTRACE_POKEUSER,
        thread,
        RESULT * size_of::<u64>(),
        result,
    )
}
