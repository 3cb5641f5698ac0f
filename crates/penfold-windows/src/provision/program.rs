//! `penfold-provision.exe`. It starts unelevated, finds out whether a prompt is worth showing, and
//! then starts itself again behind that prompt.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use sha2::{Digest, Sha256};
use windows_sys::Win32::Foundation::ERROR_CANCELLED;

use super::windows::Windows;
use super::{Error, Machine, Provisioner, Report, Request, Verb, reply_pipe, resolve_user};
use crate::plan::Sid;
use crate::plan::elevated::RUNNER;
use crate::sys::Token;
use crate::sys::elevate::{self, ReplyPipe};

/// Carries out the request on the command line.
pub fn main() -> ExitCode {
    let (report, delivered) = match Request::parse(env::args_os().skip(1)) {
        Ok(request) => {
            let report = answer(&request).unwrap_or_else(Report::from);
            let delivered = deliver(&request, &report);
            (report, delivered)
        }
        Err(error) => {
            let report = Report::from(error);
            let delivered = print(&report);
            (report, delivered)
        }
    };
    ExitCode::from(if report.failure.is_none() && delivered.is_ok() {
        0
    } else {
        125
    })
}

fn answer(request: &Request) -> Result<Report, Error> {
    let caller = Token::current().and_then(|token| token.identity());
    let caller = caller
        .map_err(Error::system("read this process's token"))?
        .user;
    let user = resolve_user(
        &Windows,
        request.user.as_ref().unwrap_or(&caller.to_string()),
    )?;
    let runner = bundled_runner(request)?;
    let provisioner = Provisioner::new(&Windows, user, request.loopback, runner.as_deref())?;
    if provisioner.is_elevated() || (request.verb == Verb::Status && user == caller) {
        return Ok(provisioner.run(request.verb));
    } else if user != caller || request.reply_to.is_some() {
        return Err(Error::NotElevated);
    }
    match request.verb {
        Verb::Uninstall if provisioner.run(Verb::Status).shows_nothing() => {
            return Ok(Report::default());
        }
        Verb::Setup => provisioner.check_prerequisites()?,
        _ => {}
    }
    prompt(request, user, runner.as_deref())
}

fn own_path() -> Result<PathBuf, Error> {
    env::current_exe().map_err(Error::system("find penfold-provision.exe"))
}

/// The runner beside this program. Its digest shows that it is the file which the user could read
/// before the prompt, and not one that only an administrator can.
fn bundled_runner(request: &Request) -> Result<Option<Vec<u8>>, Error> {
    let path = own_path()?.with_file_name(RUNNER);
    if request.verb != Verb::Setup {
        return Ok(Windows.read(&path).unwrap_or_default());
    }
    match Windows
        .read(&path)
        .map_err(Error::system("read penfold-runner.exe"))?
    {
        None => Err(Error::HelperMissing { path }),
        Some(bytes)
            if request
                .runner
                .is_some_and(|seen| Sha256::digest(&bytes) != seen) =>
        {
            Err(Error::RunnerChanged { path })
        }
        found => Ok(found),
    }
}

/// The user is named by SID, since another administrator may answer.
fn prompt(request: &Request, user: Sid, runner: Option<&[u8]>) -> Result<Report, Error> {
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).map_err(Error::system("draw a random name"))?;
    let reply =
        ReplyPipe::create(&reply_pipe(&nonce)).map_err(Error::system("make the report's pipe"))?;
    let elevated = Request {
        user: Some(user.to_string()),
        runner: runner.map(|bytes| Sha256::digest(bytes).into()),
        reply_to: Some(nonce),
        json: false,
        ..request.clone()
    };
    // No word of this request holds a space or a quote.
    match elevate::run_elevated(&own_path()?, &elevated.arguments().join(" ")) {
        Err(error) if error.raw_os_error() == Some(ERROR_CANCELLED.cast_signed()) => {
            return Err(Error::Declined);
        }
        other => other.map_err(Error::system("start the provisioner as an administrator"))?,
    }
    let report = reply.collect().ok();
    report
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .ok_or(Error::NoReport)
}

fn deliver(request: &Request, report: &Report) -> io::Result<()> {
    let json = serde_json::to_vec(report)?;
    match &request.reply_to {
        Some(nonce) => ReplyPipe::connect(&reply_pipe(nonce))?.write_all(&json),
        None if request.json => io::stdout()
            .write_all(&json)
            .and_then(|()| io::stdout().flush()),
        None => print(report),
    }
}

fn print(report: &Report) -> io::Result<()> {
    for item in report.items.iter().map(|item| item.status()) {
        writeln!(io::stdout(), "{}: {}", item.subject, item.detail)?;
    }
    let failure = report.failure.as_ref();
    failure.map_or(Ok(()), |failure| {
        writeln!(io::stderr(), "penfold: {failure}")
    })
}
