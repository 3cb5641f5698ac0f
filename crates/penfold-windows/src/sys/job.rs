//! Job objects.

use std::mem::offset_of;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_BASIC_PROCESS_ID_LIST,
    JOBOBJECT_BASIC_UI_RESTRICTIONS, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList, JobObjectBasicUIRestrictions,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, WaitForSingleObject,
};

use super::{Buffer, check, length, milliseconds, own};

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
        // A process leaves the count before its handles are closed, and is signalled only after.
        let members = self.members(self.active_processes()?);
        // SAFETY: the handle is open with all rights.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), exit_code) })?;
        let start = Instant::now();
        for member in members {
            let left = milliseconds(Some(PATIENCE.saturating_sub(start.elapsed())));
            // SAFETY: the handle is open with `SYNCHRONIZE`.
            let reason = unsafe { WaitForSingleObject(member.as_raw_handle(), left) };
            check((reason != WAIT_FAILED).into())?;
        }
        while self.active_processes()? > 0 && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Those of about `count` processes that can be opened. The job's count covers any others.
    fn members(&self, count: u32) -> Vec<OwnedHandle> {
        let open = |id| {
            let (rights, mut is_ours) = (SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, 0);
            // SAFETY: the call takes only numbers, and its handle is new.
            let process = unsafe { own(OpenProcess(rights, 0, id)) }.ok()?;
            // SAFETY: both handles are open, and `is_ours` is writable. The ID may have been reused.
            unsafe {
                IsProcessInJob(
                    process.as_raw_handle(),
                    self.0.as_raw_handle(),
                    &mut is_ours,
                )
            };
            (is_ours != 0).then_some(process)
        };
        let ids = (count > 0).then(|| self.process_ids(2 * count as usize + 16).ok());
        ids.into_iter()
            .flatten()
            .flatten()
            .filter_map(open)
            .collect()
    }

    fn process_ids(&self, room: usize) -> io::Result<Vec<u32>> {
        let start = offset_of!(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList);
        let mut list = Buffer::zeroed(start + room * size_of::<usize>());
        let (class, size) = (JobObjectBasicProcessIdList, length(list.bytes().len())?);
        // SAFETY: `list` is aligned for the structure of the class, and has `size` bytes.
        check(unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                class,
                list.as_mut_ptr(),
                size,
                ptr::null_mut(),
            )
        })?;
        let slots = list.bytes()[start..].as_chunks().0.iter();
        let ids = slots.filter_map(|slot| u32::try_from(usize::from_ne_bytes(*slot)).ok());
        Ok(ids.take_while(|id| *id != 0).collect())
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
