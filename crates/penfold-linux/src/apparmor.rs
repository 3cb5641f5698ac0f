//! The AppArmor profile that gives one executable user namespaces, where Ubuntu withholds them.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use crate::Error;

pub const PROFILE: &str = "/etc/apparmor.d/penfold";
const HEADER: &str = "# Written by `penfold setup` (format 1); `penfold uninstall` removes it.\n";

/// A child keeps an unconfined profile across execve(2), and anyone may run the executable.
pub const EFFECT: &str = "lets this executable make user namespaces. The commands that it runs \
    inherit the profile, so every local user can get user namespaces through it";

pub fn is_restricting() -> bool {
    fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|value| value.starts_with(b"1"))
}

/// Whether the restriction binds this process and a profile would lift it. In a container the
/// setting is the host's, and the process already has the container's profile.
pub fn needs_a_profile() -> bool {
    let label = fs::read("/proc/self/attr/apparmor/current");
    is_restricting() && !label.is_ok_and(|label| !label.starts_with(b"unconfined"))
}

pub fn is_installed() -> bool {
    fs::read_to_string(PROFILE).is_ok_and(|text| text.starts_with(HEADER))
}

pub fn is_current() -> bool {
    env::current_exe().is_ok_and(|program| {
        fs::read_to_string(PROFILE).is_ok_and(|text| text == profile_for(&program))
    })
}

/// Leaves the file as it was if the profile does not load.
pub fn install() -> Result<(), Error> {
    let earlier = fs::read(PROFILE).ok();
    if Path::new(PROFILE).exists() && !is_installed() {
        let source = io::Error::other("the file there is not penfold's");
        return Err(error("install", source, "move it away first"));
    }
    let program = env::current_exe().map_err(Error::system("find penfold's executable"))?;
    fs::write(PROFILE, profile_for(&program)).map_err(file_error("write"))?;
    parser("--replace").map_err(|source| {
        // The failure to load is the one to report.
        let _ = match earlier {
            Some(text) => fs::write(PROFILE, text),
            None => fs::remove_file(PROFILE),
        };
        let remedy = match source.kind() {
            ErrorKind::NotFound => "install the package apparmor, which has /sbin/apparmor_parser",
            _ => {
                "it needs AppArmor 4, and in a container only the host can load it; \
                  `--backend linux-landlock` needs no profile"
            }
        };
        error("load", source, remedy)
    })
}

pub fn remove() -> Result<(), Error> {
    // Unloading fails when the profile was never loaded, and the file must go all the same.
    let _ = parser("--remove");
    fs::remove_file(PROFILE).map_err(file_error("remove"))
}

fn parser(action: &str) -> io::Result<()> {
    let output = Command::new("/sbin/apparmor_parser")
        .args([action, "--skip-cache", PROFILE])
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let words: Vec<_> = complaint.split_whitespace().collect();
    Err(io::Error::other(words.join(" ")))
}

fn file_error(step: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| {
        let remedy = match source.kind() {
            ErrorKind::PermissionDenied => "run this command as root, for example with sudo",
            ErrorKind::NotFound => "install the package apparmor, or in a container ask the host",
            _ => "make that folder writable",
        };
        error(step, source, remedy)
    }
}

fn error(step: &'static str, source: io::Error, remedy: &'static str) -> Error {
    Error::AppArmor {
        step,
        path: PROFILE.into(),
        source,
        remedy,
    }
}

/// The path is a pattern to AppArmor, so a byte that could mean anything else is escaped.
fn profile_for(program: &Path) -> String {
    let escape = |byte: &u8| match char::from(*byte) {
        plain if plain.is_ascii_alphanumeric() || "/._-".contains(plain) => plain.to_string(),
        special if special.is_ascii_punctuation() && special != '"' && special != '\\' => {
            format!("\\{special}")
        }
        _ => format!("\\x{byte:02x}"),
    };
    let pattern: String = program
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(escape)
        .collect();
    format!(
        "{HEADER}abi <abi/4.0>,\n\nprofile penfold \"{pattern}\" flags=(unconfined) {{\n  userns,\n}}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text() {
        let profile = profile_for(Path::new("/opt/a b/*{x}\"\n/penfold"));
        assert!(
            profile.contains(r#"profile penfold "/opt/a\x20b/\*\{x\}\x22\x0a/penfold" flags"#),
            "{profile}"
        );
    }
}
