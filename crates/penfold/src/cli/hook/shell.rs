//! Command lines in which a model's command stays text until it is inside the sandbox.

use std::env;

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
                let (program, command) = (posix_word(program), posix_quote(command));
                format!("{start} -- {program} -c -- {command}")
            }
            Self::GitBash => {
                let (start, command) = (posix_call(penfold, arguments), posix_quote(command));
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
                format!("$env:{CARRIER} = {}; {call}", powershell_quote(command))
            }
        }
    }
}

/// The program is quoted even when it need not be: PowerShell then refuses the whole line, where
/// it would otherwise take it and misread the quoting.
pub fn posix_call(program: &str, arguments: &[&str]) -> String {
    let arguments = arguments.iter().map(|argument| posix_word(argument));
    let words: Vec<_> = [posix_quote(program)]
        .into_iter()
        .chain(arguments)
        .collect();
    words.join(" ")
}

pub fn powershell_call(program: &str, arguments: &[&str]) -> String {
    let word = |text: &&str| match text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        true => (*text).to_owned(),
        false => powershell_quote(text),
    };
    let words: Vec<_> = arguments.iter().map(word).collect();
    format!("& {} {}", powershell_quote(program), words.join(" "))
}

fn posix_word(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    match !text.is_empty() && text.bytes().all(is_plain) {
        true => text.to_owned(),
        false => posix_quote(text),
    }
}

/// Double quotes carry the apostrophes, since zsh's `rc_quotes` gives `''` a meaning of its own.
fn posix_quote(text: &str) -> String {
    let parts: Vec<_> = text.split('\'').collect();
    let quoted = parts
        .iter()
        .map(|part| match part.is_empty() && parts.len() > 1 {
            true => String::new(),
            false => format!("'{part}'"),
        });
    quoted.collect::<Vec<_>>().join("\"'\"")
}

/// PowerShell takes the typographic single quotes for `'` as well.
fn powershell_quote(text: &str) -> String {
    let mut quoted = String::from("'");
    for character in text.chars() {
        if matches!(character, '\'' | '\u{2018}'..='\u{201b}') {
            quoted.push(character);
        }
        quoted.push(character);
    }
    quoted + "'"
}
