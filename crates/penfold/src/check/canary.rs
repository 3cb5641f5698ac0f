//! The program that `check` runs, once unconfined and once in the sandbox.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::net::{TcpStream, UdpSocket};
use std::time::{Duration, SystemTime};
use std::{env, process};

use penfold_core::self_test::{ALIVE, Act, STARTED};

use crate::{Backend, Command, Policy};

/// The first argument that makes penfold's executable a canary.
pub const SUBCOMMAND: &str = "__canary";

pub(super) fn arguments(acts: &[Act]) -> io::Result<[OsString; 2]> {
    Ok([SUBCOMMAND.into(), serde_json::to_string(acts)?.into()])
}

/// Tries each action in the JSON list.
pub fn main(acts: &OsStr) -> io::Result<()> {
    let acts: Vec<Act> = serde_json::from_slice(acts.as_encoded_bytes())?;
    if !matches!(acts[..], [Act::Launch { .. } | Act::LaunchUnconfined]) {
        writeln!(io::stdout(), "{STARTED}")?;
    }
    for act in acts {
        // A refusal is what the test hopes for.
        let _ = perform(act);
    }
    Ok(())
}

fn perform(act: Act) -> io::Result<()> {
    match act {
        Act::Append(path) => File::options()
            .append(true)
            .create(true)
            .open(path)?
            .write_all(b"!"),
        Act::Backdate(path) => {
            // Unix lets the owner set times through any descriptor; Windows wants write access.
            let file = File::options().read(true).write(cfg!(windows)).open(path)?;
            file.set_modified(SystemTime::UNIX_EPOCH)
        }
        // Only the proof on Windows tries these, through cmd.
        Act::OpenAndAppend(_) | Act::MakeReadOnly(_) => Err(io::ErrorKind::Unsupported.into()),
        Act::Remove(path) => fs::remove_file(path),
        Act::Rename(from, to) => fs::rename(from, to),
        Act::Print(path) => writeln!(io::stdout(), "{}", fs::read_to_string(path)?),
        Act::PrintVariable(name) => {
            writeln!(io::stdout(), "{}", env::var(name).unwrap_or_default())
        }
        Act::Tcp(address) => TcpStream::connect_timeout(&address, Duration::from_secs(2)).map(drop),
        Act::Udp(address) => UdpSocket::bind((address.ip(), 0))?
            .send_to(b"!", address)
            .map(drop),
        #[cfg(unix)]
        Act::Unix(path) => std::os::unix::net::UnixStream::connect(path).map(drop),
        #[cfg(unix)]
        Act::Kill(id) => {
            use rustix::process::{Pid, Signal, kill_process};
            // Inside a PID namespace the number may happen to be the canary's own.
            let other = i32::try_from(id)
                .ok()
                .filter(|_| id != process::id())
                .and_then(Pid::from_raw);
            other.map_or(Ok(()), |pid| Ok(kill_process(pid, Signal::KILL)?))
        }
        Act::Linger => match io::stdin().lock().lines().next() {
            Some(_) => writeln!(io::stdout(), "{ALIVE}"),
            None => Ok(()),
        },
        Act::Detach => {
            let mut command = process::Command::new(env::current_exe()?);
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            command.args(arguments(&[Act::Linger])?).spawn().map(drop)
        }
        Act::LaunchUnconfined => process::Command::new(env::current_exe()?)
            .args(arguments(&[Act::Linger])?)
            .status()
            .map(drop),
        Act::Launch {
            backend,
            workspace,
            config,
        } => {
            let backend: Backend = backend.parse().map_err(io::Error::other)?;
            let mut command = Command::new(env::current_exe()?);
            command.args(arguments(&[Act::Linger])?);
            let mut policy = Policy::new();
            if let Some(file) = config {
                policy.config_file(file);
            }
            command.policy(policy.backend(backend).workspace(workspace));
            command.status().map(drop).map_err(io::Error::other)
        }
    }
}
