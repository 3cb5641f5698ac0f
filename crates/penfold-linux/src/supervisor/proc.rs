//! The view's `/proc`, in which only the run's own processes can be changed.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, FileType, OFlags, RawDir};
use rustix::io::Result;
use rustix::mount::{self, MountFlags, MoveMountFlags};
use rustix::path::DecInt;
use rustix::process::{self, Pid};

use super::mounts::bind_read_only;
use crate::placeholder::open_exactly;

const FLAGS: MountFlags = MountFlags::NOSUID
    .union(MountFlags::NODEV)
    .union(MountFlags::NOEXEC);

pub struct Proc {
    root: OwnedFd,
    is_for_root: bool,
}

impl Proc {
    /// Mounts it, with the view as the current directory. For root it is read-only until
    /// [`Self::finish`]: a mount made from a read-only one is read-only too, which spares a call each.
    pub fn mount(is_for_root: bool) -> Result<Self> {
        // The access-time flag must be that of the host's.
        let mount_with = |more| mount::mount(c"proc", c"proc", c"proc", FLAGS | more, None);
        mount_with(MountFlags::empty()).or_else(|_| mount_with(MountFlags::NOATIME))?;
        if is_for_root {
            remount(c"proc", MountFlags::RDONLY)?;
        }
        Ok(Self {
            root: open_exactly(CWD, c"proc", OFlags::RDONLY | OFlags::DIRECTORY)?,
            is_for_root,
        })
    }

    /// Root owns the system's entries, and even without capabilities could write one or change its
    /// mode for the whole machine. Processes that call this share the work, since they share the
    /// position in the listing. Each is left with the view as its current directory.
    pub fn cover_the_systems_entries(&self, view: BorrowedFd<'_>) -> Result<()> {
        if !self.is_for_root {
            return Ok(());
        }
        process::fchdir(&self.root)?;
        // Room for the longest name, and so for about eight of the usual ones.
        let mut buffer = [MaybeUninit::uninit(); 288];
        let mut entries = RawDir::new(&self.root, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name();
            let is_a_process_or_dots = name
                .to_bytes()
                .iter()
                .all(|byte| byte.is_ascii_digit() || *byte == b'.');
            if !is_a_process_or_dots && entry.file_type() != FileType::Symlink {
                mount::mount_bind(name, name)?;
            }
        }
        process::fchdir(view)
    }

    /// Makes read-only what the command must not change, whoever runs it.
    pub fn guard(&self) -> Result<()> {
        if !self.is_for_root {
            self.cover_entry(c"sys")?;
        }
        self.cover(Pid::INIT)
    }

    /// Opens the rest, once no process is covering entries any more.
    pub fn finish(&self, view: BorrowedFd<'_>) -> Result<()> {
        if !self.is_for_root {
            return Ok(());
        }
        // By now its path may lead to a mask.
        process::fchdir(&self.root)?;
        remount(c".", MountFlags::empty())?;
        process::fchdir(view)
    }

    /// Settings such as `oom_score_adj` belong to a process's memory, which may be the launcher's.
    pub fn cover(&self, process: Pid) -> Result<()> {
        self.cover_entry(DecInt::new(process.as_raw_pid()).as_c_str())
    }

    /// Moves the supervisor's cover aside, once the run has ended. Whoever reaps a process that has a
    /// mount on its entry must wait for every processor.
    pub fn uncover(&self) {
        let root = self.root.as_fd();
        let _the_launcher_waits =
            mount::move_mount(root, c"1", root, c"sys", MoveMountFlags::empty());
    }

    fn cover_entry(&self, name: &CStr) -> Result<()> {
        let entry = open_exactly(self.root.as_fd(), name, OFlags::PATH)?;
        bind_read_only(entry.as_fd(), entry.as_fd())
    }
}

fn remount(path: &CStr, more: MountFlags) -> Result<()> {
    mount::mount_remount(path, MountFlags::BIND | FLAGS | more, c"")
}

impl AsFd for Proc {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}
