//! The AppArmor profile that gives one executable user namespaces, where Ubuntu withholds them.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use crate::Error;

pub const PROFILE: &str = "/etc/apparmor.d/penfold";
const HEADER: &str = "# Written by `penfold setup` (format 1); `penfold uninstall` removes it.\n";

pub fn is_restricting() -> bool {
    fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|value| value.starts_with(b"1"))
}

pub fn is_installed() -> bool {
    fs::read_to_string(PROFILE).is_ok_and(|text| text.starts_with(HEADER))
}

pub fn is_current() -> bool {
    env::current_exe().is_ok_and(|program| {
        fs::read_to_string(PROFILE).is_ok_and(|text| text == profile_for(&program))
    })
}

pub fn install() -> Result<(), Error> {
    let write = || {
        if Path::new(PROFILE).exists() && !is_installed() {
            return Err(io::Error::other(
                "the file there is not penfold's, so move it away first",
            ));
        }
        fs::write(PROFILE, profile_for(&env::current_exe()?))?;
        parser("--replace")
    };
    write().map_err(failed("install"))
}

pub fn remove() -> Result<(), Error> {
    // Unloading fails when the profile was never loaded, and the file must go all the same.
    let _not_loaded = parser("--remove");
    fs::remove_file(PROFILE).map_err(failed("remove"))
}

fn parser(action: &str) -> io::Result<()> {
    let output = Command::new("/sbin/apparmor_parser")
        .args([action, "--skip-cache", PROFILE])
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(
        String::from_utf8_lossy(&output.stderr).trim().to_owned(),
    ))
}

fn failed(step: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| Error::AppArmor {
        step,
        path: PROFILE.into(),
        source,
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
