//! The UAC prompt, and the pipe by which an answer comes back across it.

use std::fs::File;
use std::io::{self, Read};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::ptr;

use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::Security::{GetTokenInformation, TOKEN_ELEVATION, TokenElevation};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_INBOUND, SECURITY_ANONYMOUS,
};
use windows_sys::Win32::System::Com::{
    COINIT_APARTMENTTHREADED, COINIT_DISABLE_OLE1DDE, CoInitializeEx, CoUninitialize,
};
use windows_sys::Win32::System::Console::GetConsoleWindow;
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};
use windows_sys::Win32::UI::Shell::{
    SEE_MASK_FLAG_NO_UI, SEE_MASK_NOASYNC, SEE_MASK_NOCLOSEPROCESS, SHELLEXECUTEINFOW,
    ShellExecuteExW,
};

use super::{Token, check, check_hresult, length, own, system, wide};

/// Whether this process has an administrator's rights.
pub fn is_elevated() -> io::Result<bool> {
    let (token, mut answer, mut written) = (Token::current()?, TOKEN_ELEVATION::default(), 0);
    // For this class `GetTokenInformation` refuses a buffer of any other size, a larger one too.
    let (token, size) = (
        token.as_handle().as_raw_handle(),
        length(size_of_val(&answer))?,
    );
    // SAFETY: the token stays open to the end of the function, and `answer` has `size` bytes.
    check(unsafe {
        GetTokenInformation(
            token,
            TokenElevation,
            (&raw mut answer).cast(),
            size,
            &mut written,
        )
    })?;
    Ok(answer.TokenIsElevated != 0)
}

/// Runs a program behind the UAC prompt, with no window, and waits for its end. The arguments are
/// one string, already quoted.
pub fn run_elevated(program: &Path, arguments: &str) -> io::Result<()> {
    let (verb, program, arguments) = (wide("runas"), wide(program), wide(arguments));
    let folder = wide(system::system_folder()?);
    let mut request = SHELLEXECUTEINFOW {
        cbSize: length(size_of::<SHELLEXECUTEINFOW>())?,
        fMask: SEE_MASK_NOCLOSEPROCESS | SEE_MASK_NOASYNC | SEE_MASK_FLAG_NO_UI,
        // SAFETY: the call takes nothing. With an owner in front, the prompt comes to the front too.
        hwnd: unsafe { GetConsoleWindow() },
        lpVerb: verb.as_ptr(),
        lpFile: program.as_ptr(),
        lpParameters: arguments.as_ptr(),
        lpDirectory: folder.as_ptr(),
        ..SHELLEXECUTEINFOW::default()
    };
    let mode = (COINIT_APARTMENTTHREADED | COINIT_DISABLE_OLE1DDE).cast_unsigned();
    // SAFETY: the reserved pointer is null.
    check_hresult(unsafe { CoInitializeEx(ptr::null(), mode) })?;
    // SAFETY: the four strings end in NUL and outlive the call, and `request` is writable.
    let started = check(unsafe { ShellExecuteExW(&mut request) });
    // The shell's COM has a window, which would hang other programs' broadcasts during the wait.
    // SAFETY: this balances the call above, and with `SEE_MASK_NOASYNC` the shell has finished.
    unsafe { CoUninitialize() };
    started?;
    // SAFETY: with `SEE_MASK_NOCLOSEPROCESS` the handle is ours to close.
    let process = unsafe { own(request.hProcess) }?;
    // SAFETY: the handle is open.
    check((unsafe { WaitForSingleObject(process.as_raw_handle(), INFINITE) } != WAIT_FAILED).into())
}

/// A named pipe that holds one short message until its writer has gone. Its default DACL lets
/// administrators write, whichever of them answers the prompt.
#[derive(Debug)]
pub struct ReplyPipe(File);

impl ReplyPipe {
    /// The longest message. A longer one would make the writer wait for a reader.
    pub const CAPACITY: u32 = 64 * 1024;

    /// Makes the pipe, unless its name is taken.
    pub fn create(name: &str) -> io::Result<Self> {
        let (name, access) = (
            wide(name),
            PIPE_ACCESS_INBOUND | FILE_FLAG_FIRST_PIPE_INSTANCE,
        );
        let (mode, size) = (PIPE_REJECT_REMOTE_CLIENTS, Self::CAPACITY);
        // SAFETY: the name ends in NUL, the attributes may be null, and the handle is new.
        let pipe = unsafe {
            own(CreateNamedPipeW(
                name.as_ptr(),
                access,
                mode,
                1,
                0,
                size,
                0,
                ptr::null(),
            ))
        }?;
        Ok(Self(pipe.into()))
    }

    /// Opens the other end, in a way that keeps the pipe's owner from impersonating the caller.
    pub fn connect(name: &str) -> io::Result<File> {
        File::options()
            .write(true)
            .security_qos_flags(SECURITY_ANONYMOUS)
            .open(name)
    }

    /// What was written. It fails if nobody connected.
    pub fn collect(self) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        self.0
            .take(Self::CAPACITY.into())
            .read_to_end(&mut message)?;
        Ok(message)
    }
}
