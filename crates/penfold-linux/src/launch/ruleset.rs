//! The Landlock ruleset. Under `linux`, the supervisor adds a rule for each writable mount.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, RulesetAttr, Scope};
use penfold_policy::{FileId, Policy};
use rustix::fs::{self, CWD, FileType, OFlags};
use rustix::io::Errno;

use super::c_string;
use super::streams::is_a_file_for_reading;
use crate::machine::ABI_SOCKETS;
use crate::placeholder::open_exactly;
use crate::plan::{Files, PathRight, Right, Shape};
use crate::supervisor::blueprint::Ruleset;
use crate::sys::Inherited;
use crate::{Error, Plan, sys};

/// Makes the ruleset and its owner. Rules can be added until the command's gate opens.
pub fn create(
    shape: Shape,
    streams: &[BorrowedFd<'_>; 3],
) -> Result<Option<(Ruleset, OwnedFd)>, Error> {
    if shape.landlock_abi == 0 {
        return Ok(None);
    }
    let abi = ABI::from(shape.landlock_abi.cast_signed());
    let mut handled = match shape.is_namespaced {
        // Mounts do the hiding, and `/dev` holds nothing to protect from `ioctl`.
        true => AccessFs::from_write(abi) & !AccessFs::IoctlDev,
        false => AccessFs::from_write(abi) | AccessFs::ReadFile,
    };
    // This right costs a walk up the path at every open. Read-only mounts stop truncation, except
    // of a file that the command holds from outside.
    if shape.is_namespaced && !streams.iter().any(|stream| is_a_file_for_reading(*stream)) {
        handled.remove(AccessFs::Truncate);
    }
    let mut builder = landlock::Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(handled)?;
    if !Scope::from_all(abi).is_empty() {
        builder = builder.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    // No root gets the right to sockets: the run's own need none, and the host's stay closed.
    let in_folders = handled & !(AccessFs::ResolveUnix | AccessFs::IoctlDev);
    let owner = Option::<OwnedFd>::from(builder.create()?).ok_or(Error::NoLandlock)?;
    let on_files = in_folders & AccessFs::from_file(abi);
    let ruleset = Ruleset {
        descriptor: Inherited::from_open(&owner),
        in_folders,
        on_files,
        on_devices: on_files | (handled & AccessFs::IoctlDev),
    };
    for stream in streams {
        allow_reopening(&ruleset, *stream);
    }
    Ok(Some((ruleset, owner)))
}

/// Adds the rules that depend on the policy.
pub fn fill(ruleset: &Ruleset, policy: &Policy, plan: &Plan) -> Result<(), Error> {
    if let Files::Rights(rights) = &plan.files {
        rights.iter().try_for_each(|right| add(ruleset, right))?;
    }
    for socket in policy
        .network
        .sockets
        .iter()
        .filter(|_| plan.shape.landlock_abi >= ABI_SOCKETS)
    {
        let allow = |socket: OwnedFd| {
            sys::landlock::allow(
                ruleset.descriptor,
                socket.as_fd(),
                AccessFs::ResolveUnix.into(),
            )
        };
        open_exactly(CWD, &c_string(socket)?, OFlags::PATH)
            .and_then(allow)
            .map_err(cannot_allow(socket))?;
    }
    Ok(())
}

fn add(ruleset: &Ruleset, rule: &PathRight) -> Result<(), Error> {
    let object = match open_exactly(CWD, &c_string(&rule.path)?, OFlags::PATH) {
        // What has gone since it was listed gets no right.
        Err(_) if rule.right != Right::Write => return Ok(()),
        other => other.map_err(cannot_allow(&rule.path))?,
    };
    let access = match rule.right {
        Right::Read => AccessFs::ReadFile.into(),
        Right::Device => ruleset.on_devices,
        Right::Write => {
            let found = fs::fstat(&object).map_err(cannot_allow(&rule.path))?;
            if rule.id.is_some_and(|id| {
                id != FileId {
                    volume: found.st_dev,
                    index: found.st_ino,
                }
            }) {
                return Err(Error::Replaced(rule.path.clone()));
            }
            if FileType::from_raw_mode(found.st_mode).is_dir() {
                ruleset.in_folders
            } else {
                ruleset.on_files
            }
        }
    };
    match sys::landlock::allow(ruleset.descriptor, object.as_fd(), access) {
        // Landlock does not apply to the kernel's internal file systems.
        Err(Errno::BADFD) => Ok(()),
        other => other.map_err(cannot_allow(&rule.path)),
    }
}

/// `/dev/stderr` opens the file anew, so it needs a rule. A pipe or a socket needs none and takes
/// none, and a missing rule only denies.
fn allow_reopening(ruleset: &Ruleset, stream: BorrowedFd<'_>) {
    let on_devices = ruleset.on_devices;
    let access = match fs::fcntl_getfl(stream).map(|flags| flags & OFlags::RWMODE) {
        Ok(OFlags::RDWR) => on_devices,
        Ok(OFlags::WRONLY) => on_devices & !AccessFs::ReadFile,
        _ => on_devices & AccessFs::ReadFile,
    };
    let _denied = sys::landlock::allow(ruleset.descriptor, stream, access);
}

fn cannot_allow(path: &Path) -> impl Fn(Errno) -> Error {
    move |errno| Error::Path {
        step: "make a Landlock rule for",
        path: path.to_owned(),
        source: errno.into(),
    }
}
