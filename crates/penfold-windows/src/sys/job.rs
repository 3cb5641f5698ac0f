//! Job objects.

use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_BASIC_UI_RESTRICTIONS, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectBasicAccountingInformation, JobObjectBasicUIRestrictions,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};

use super::{check, length, own};

/// A process that is stuck in a driver may take any time to go.
const PATIENCE: Duration = Duration::from_secs(5);

/// A job that no process can leave, and that kills them all when this value or this process ends.
#[derive(Debug)]
pub struct Job(OwnedHandle);

impl Job {
    /// `ui_limits` holds `JOB_OBJECT_UILIMIT_*` flags. With any of them the job cannot nest in the
    /// one that a terminal, an editor or a CI agent may have put its creator in.
    pub fn new(ui_limits: u32) -> io::Result<Self> {
        // SAFETY: both pointers may be null. The handle is new, unnamed and not inheritable.
        let job = Self(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        job.set(JobObjectExtendedLimitInformation, &limits)?;
        if ui_limits != 0 {
            let limits = JOBOBJECT_BASIC_UI_RESTRICTIONS {
                UIRestrictionsClass: ui_limits,
            };
            job.set(JobObjectBasicUIRestrictions, &limits)?;
        }
        Ok(job)
    }

    /// Kills every process in the job, and waits until they have let go of their files.
    pub fn terminate(&self, exit_code: u32) -> io::Result<()> {
        // SAFETY: the handle is open with all rights.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), exit_code) })?;
        let start = Instant::now();
        while self.active_processes()? > 0 && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn active_processes(&self) -> io::Result<u32> {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (
            JobObjectBasicAccountingInformation,
            length(size_of_val(&counts))?,
        );
        // SAFETY: `counts` is the structure of the class, and has `size` bytes.
        check(unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                class,
                (&raw mut counts).cast(),
                size,
                ptr::null_mut(),
            )
        })?;
        Ok(counts.ActiveProcesses)
    }

    fn set<T>(&self, class: JOBOBJECTINFOCLASS, limits: &T) -> io::Result<()> {
        let size = length(size_of::<T>())?;
        // SAFETY: the call reads `size` bytes of `limits`, and neither class holds a pointer.
        check(unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                class,
                ptr::from_ref(limits).cast(),
                size,
            )
        })
    }
}

impl AsHandle for Job {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}
