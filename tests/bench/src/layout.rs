//! The linker script that puts the functions of a start side by side.
//!
//! Each function gets a breakpoint, which is taken out when it is first reached.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use object::{Object, ObjectSymbol, SymbolKind};
use regex_lite::Regex;

use crate::Bench;
use crate::fixture::Fixture;

const BREAKPOINT: [u8; 1] = [0xcc];

/// The names at each address of an executable. Identical functions share one.
type Functions = BTreeMap<u64, Vec<String>>;

pub fn print_script(bench: &Bench) -> Result<()> {
    let functions = functions(&fs::read(&bench.penfold)?)?;
    ensure!(
        !functions.is_empty(),
        "the executable has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=false"
    );
    // These parts of a name change with the compiler and with every crate's version.
    let unstable = Regex::new(r"(17h)[0-9a-f]{16}E.*|(Cs)[0-9A-Za-z]+_|\.[0-9]+$")?;
    let fixture = Fixture::lived_in(bench)?;
    let mut known = BTreeSet::new();
    println!("/* Made by `penfold-bench layout`: see docs/architecture.md. */");
    println!("SECTIONS {{ .text.start-up : {{");
    // The second parses its options, which takes half as much code again.
    for arguments in ["run -- true", "run -c true"] {
        let mut command = fixture.with_words(std::env::current_exe()?, "traced --");
        command.arg(&bench.penfold).args(arguments.split(' '));
        let patterns: BTreeSet<String> = reached(&mut command, &functions)?
            .map(|name| unstable.replace_all(name, "$1$2*").into_owned())
            .collect();
        println!("/* penfold {arguments} */");
        // GNU ld takes minutes over one long list, or over patterns that begin with a star.
        (patterns.difference(&known)).for_each(|name| println!("*(.text.{name})"));
        known.extend(patterns);
    }
    println!("*(.text.unlikely.*)\n}} }} INSERT BEFORE .text;");
    Ok(())
}

/// Becomes a program that its parent traces.
pub fn become_traced(command: &[OsString]) -> Result<()> {
    let (program, arguments) = command.split_first().context("name a program")?;
    ptrace::traceme()?;
    Err(Command::new(program).args(arguments).exec().into())
}

fn functions(executable: &[u8]) -> Result<Functions> {
    let mut functions = Functions::new();
    for symbol in object::File::parse(executable)?.symbols() {
        if symbol.kind() == SymbolKind::Text && symbol.is_definition() {
            let names = functions.entry(symbol.address()).or_default();
            names.push(symbol.name()?.to_owned());
        }
    }
    Ok(functions)
}

/// The functions that any of penfold's processes calls.
fn reached<'a>(
    command: &mut Command,
    functions: &'a Functions,
) -> Result<impl Iterator<Item = &'a String> + use<'a>> {
    let launcher = Pid::from_raw(command.spawn()?.id().cast_signed());
    waitpid(launcher, None)?;
    let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::setoptions(launcher, children | Options::PTRACE_O_TRACEEXEC)?;
    let maps = fs::read_to_string(format!("/proc/{launcher}/maps"))?;
    let base = u64::from_str_radix(maps.split('-').next().unwrap_or_default(), 16)?;

    let (memory, mut originals) = (memory_of(launcher)?, BTreeMap::new());
    for address in functions.keys() {
        memory.read_exact_at(originals.entry(*address).or_insert([0]), base + address)?;
        memory.write_all_at(&BREAKPOINT, base + address)?;
    }
    ptrace::cont(launcher, None)?;

    let mut reached = BTreeSet::new();
    loop {
        // A process may have been killed since it stopped.
        let _has_ended = match waitpid(None, Some(WaitPidFlag::__WALL))? {
            WaitStatus::Exited(process, 0) if process == launcher => break,
            end @ (WaitStatus::Exited(process, _) | WaitStatus::Signaled(process, ..))
                if process == launcher =>
            {
                bail!("the run failed: {end:?}")
            }
            WaitStatus::Stopped(process, Signal::SIGTRAP) => {
                ptrace::getregs(process).and_then(|mut registers| {
                    registers.rip -= 1;
                    let address = registers.rip - base;
                    reached.insert(address);
                    let original = &originals[&address];
                    let _has_ended =
                        memory_of(process).and_then(|it| it.write_all_at(original, registers.rip));
                    ptrace::setregs(process, registers).and_then(|()| ptrace::cont(process, None))
                })
            }
            WaitStatus::PtraceEvent(process, _, event)
                if event == Event::PTRACE_EVENT_EXEC as i32 =>
            {
                ptrace::detach(process, None)
            }
            WaitStatus::PtraceEvent(process, ..)
            | WaitStatus::Stopped(process, Signal::SIGSTOP) => ptrace::cont(process, None),
            WaitStatus::Stopped(process, signal) => ptrace::cont(process, signal),
            _ => Ok(()),
        };
    }
    Ok(reached.into_iter().flat_map(|address| &functions[&address]))
}

fn memory_of(process: Pid) -> std::io::Result<File> {
    let path = format!("/proc/{process}/mem");
    File::options().read(true).write(true).open(path)
}
