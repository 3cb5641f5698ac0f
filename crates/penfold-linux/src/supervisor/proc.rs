//! The view's `/proc`, in which only the run's own processes can be changed.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, FileType, OFlags, RawDir};
use rustix::io::Result;
use rustix::mount::{self, MountAttrFlags, MountFlags};
use rustix::path::DecInt;
use rustix::process::{self, Pid};

use super::mounts::{self, bind_read_only};
use super::scratch::Scratch;
use crate::stand_in::open_exactly;

const FLAGS: MountFlags = MountFlags::NOSUID
    .union(MountFlags::NODEV)
    .union(MountFlags::NOEXEC);

pub struct Proc {
    root: OwnedFd,
    /// Root owns every entry, and even without capabilities could write it or change its mode for
    /// the whole machine. So for root all starts read-only, until [`Self::open_processes`].
    is_closed: bool,
}

impl Proc {
    /// Mounts it, with the view as the current directory.
    pub fn mount(is_root: bool) -> Result<Self> {
        // The access-time flag must be that of the host's.
        let mount_with = |more| mount::mount(c"proc", c"proc", c"proc", FLAGS | more, None);
        mount_with(MountFlags::empty()).or_else(|_| mount_with(MountFlags::NOATIME))?;
        Ok(Self {
            root: open_exactly(CWD, c"proc", OFlags::RDONLY | OFlags::DIRECTORY)?,
            is_closed: is_root,
        })
    }

    /// Makes read-only what the command must not change.
    pub fn guard(&self, command: Pid) -> Result<()> {
        if self.is_closed {
            let entry = self.entry(command)?;
            mounts::bind_writable(entry.as_fd(), entry.as_fd())?;
            mount::mount_remount(c"proc", MountFlags::BIND | MountFlags::RDONLY | FLAGS, c"")
        } else {
            let settings = mounts::open(c"proc/sys")?;
            bind_read_only(settings.as_fd(), settings.as_fd())?;
            self.cover(Pid::INIT)
        }
    }

    /// Settings such as `oom_score_adj` belong to a process's memory, which may be the launcher's.
    pub fn cover(&self, process: Pid) -> Result<()> {
        let entry = self.entry(process)?;
        bind_read_only(entry.as_fd(), entry.as_fd())
    }

    /// Covers the read-only `/proc` with a writable copy in which each entry of the system's, and the
    /// supervisor's, has a read-only mount. That is some fifty mounts, so a command that ends at once is spared it.
    ///
    /// It must be a copy, finished out of sight: a descriptor that the command already holds would
    /// stay on the writable mount, under the covers.
    pub fn open_processes(&self, scratch: &Scratch, view: BorrowedFd<'_>) -> Result<()> {
        if !self.is_closed {
            return Ok(());
        }
        let _stays_closed = self
            .writable_copy(scratch)
            .and_then(|copy| mounts::attach(copy.as_fd(), self.root.as_fd()));
        process::fchdir(view)
    }

    fn writable_copy(&self, scratch: &Scratch) -> Result<OwnedFd> {
        let copy = mounts::bind(
            self.root.as_fd(),
            scratch.open(c"proc")?.as_fd(),
            MountAttrFlags::empty(),
        )?;
        process::fchdir(&copy)?;
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut entries = RawDir::new(&self.root, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name();
            let is_a_process_or_dots = name
                .to_bytes()
                .iter()
                .all(|byte| byte.is_ascii_digit() || *byte == b'.');
            if (name == c"1" || !is_a_process_or_dots) && entry.file_type() != FileType::Symlink {
                mount::mount_bind_recursive(name, name)?;
            }
        }
        mount::mount_remount(c".", MountFlags::BIND | FLAGS, c"")?;
        Ok(copy)
    }

    fn entry(&self, process: Pid) -> Result<OwnedFd> {
        open_exactly(
            self.root.as_fd(),
            DecInt::new(process.as_raw_pid()).as_c_str(),
            OFlags::PATH,
        )
    }
}

impl AsFd for Proc {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}
