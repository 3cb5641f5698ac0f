//! Command lines in which a model's command stays text until it is inside the sandbox.

use std::env;

use penfold_policy::quote;

/// Carries the command where an argument cannot: Windows PowerShell drops an argument's quotes,
/// and Git Bash rewrites its backslashes and whatever looks like a path.
const CARRIER: &str = "PENFOLD_COMMAND";

/// `Invoke-Expression` succeeds even if the script's last command failed.
const POWERSHELL_STATUS: &str =
    "if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }";

/// The shell that reads the rewritten command, and runs the original inside.
pub enum Dialect {
    Posix(String),
    GitBash,
    PowerShell(String),
}

impl Dialect {
    /// Every agent prefers PowerShell 7 to the one that comes with Windows.
    pub fn powershell() -> Self {
        let path = env::var_os("PATH").unwrap_or_default();
        let has_pwsh = || env::split_paths(&path).any(|folder| folder.join("pwsh.exe").is_file());
        let is_pwsh = !cfg!(windows) || has_pwsh();
        Self::PowerShell(if is_pwsh { "pwsh" } else { "powershell" }.to_owned())
    }

    /// The line that runs `penfold` with its `arguments`, then this shell with `command`.
    pub fn wrap(&self, penfold: &str, arguments: &[&str], command: &str) -> String {
        match self {
            Self::Posix(program) => {
                let start = posix_call(penfold, arguments);
                let (program, command) = (quote::posix_word(program), quote::posix(command));
                format!("{start} -- {program} -c -- {command}")
            }
            Self::GitBash => {
                let (start, command) = (posix_call(penfold, arguments), quote::posix(command));
                format!(
                    "MSYS2_ENV_CONV_EXCL={CARRIER} {CARRIER}={command} \
                     {start} -- \"$BASH\" -c 'eval -- \"${CARRIER}\"'"
                )
            }
            Self::PowerShell(program) => {
                let script = format!(
                    "Invoke-Expression ('' + $env:{CARRIER} + [char]10 + [char]10 + \
                     '{POWERSHELL_STATUS}')"
                );
                let inner = [
                    "--",
                    program,
                    "-NoProfile",
                    "-NonInteractive",
                    "-Command",
                    &script,
                ];
                let call = powershell_call(penfold, &[arguments, &inner].concat());
                format!("$env:{CARRIER} = {}; {call}", quote::powershell(command))
            }
        }
    }
}

/// The program is quoted even when it need not be: PowerShell then refuses the whole line, where
/// it would otherwise take it and misread the quoting.
pub fn posix_call(program: &str, arguments: &[&str]) -> String {
    let arguments = arguments.iter().map(|argument| quote::posix_word(argument));
    let words: Vec<_> = [quote::posix(program)]
        .into_iter()
        .chain(arguments)
        .collect();
    words.join(" ")
}

pub fn powershell_call(program: &str, arguments: &[&str]) -> String {
    let word = |text: &&str| match text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        true => (*text).to_owned(),
        false => quote::powershell(text),
    };
    let words: Vec<_> = arguments.iter().map(word).collect();
    format!("& {} {}", quote::powershell(program), words.join(" "))
}
