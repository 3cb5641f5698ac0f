//! Job objects.

use std::mem::offset_of;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_BASIC_PROCESS_ID_LIST,
    JOBOBJECT_BASIC_UI_RESTRICTIONS, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList, JobObjectBasicUIRestrictions,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, WaitForSingleObject,
};

use super::{check, confirm, length, milliseconds, own};

/// A process that is stuck in a driver may take any time to go.
const PATIENCE: Duration = Duration::from_secs(5);
/// The limits that decide whether a process can outlive its job.
const LIFETIME_FLAGS: u32 = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    | JOB_OBJECT_LIMIT_BREAKAWAY_OK
    | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;

/// A job that no process can leave, and that kills them all when this value or this process ends.
#[derive(Debug)]
pub struct Job(OwnedHandle);

impl Job {
    /// `ui_limits` holds `JOB_OBJECT_UILIMIT_*` flags. With any of them the job cannot nest in the
    /// one that a terminal, an editor or a CI agent may have put its creator in. See
    /// <https://learn.microsoft.com/windows/win32/procthread/nested-jobs>.
    pub fn new(ui_limits: u32) -> io::Result<Self> {
        // SAFETY: both pointers may be null. The handle is new, unnamed and not inheritable.
        let job = Self(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        job.set(JobObjectExtendedLimitInformation, &limits)?;
        let mut stored = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // SAFETY: the structure is that of the class.
        unsafe { job.query(JobObjectExtendedLimitInformation, &mut stored) }?;
        let flags = stored.BasicLimitInformation.LimitFlags & LIFETIME_FLAGS;
        confirm(
            flags == JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            "the job's limit",
        )?;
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
        let start = offset_of!(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList) / size_of::<usize>();
        let mut list = vec![0_usize; start + room];
        // SAFETY: the structure of the class is two counts and then IDs of this size.
        unsafe { self.query(JobObjectBasicProcessIdList, list.as_mut_slice()) }?;
        let ids = list[start..]
            .iter()
            .filter_map(|id| u32::try_from(*id).ok());
        Ok(ids.take_while(|id| *id != 0).collect())
    }

    fn active_processes(&self) -> io::Result<u32> {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        // SAFETY: the structure is that of the class.
        unsafe { self.query(JobObjectBasicAccountingInformation, &mut counts) }?;
        Ok(counts.ActiveProcesses)
    }

    /// # Safety
    /// `T` must be the structure of `class`, or room for it in which any bytes are valid.
    unsafe fn query<T: ?Sized>(&self, class: JOBOBJECTINFOCLASS, answer: &mut T) -> io::Result<()> {
        let (job, size) = (self.0.as_raw_handle(), length(size_of_val(answer))?);
        let answer = ptr::from_mut(answer).cast();
        // SAFETY: the handle is open with all rights, and `answer` has `size` writable bytes.
        check(unsafe { QueryInformationJobObject(job, class, answer, size, ptr::null_mut()) })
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
