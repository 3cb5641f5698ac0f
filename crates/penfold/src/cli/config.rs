//! `penfold config show`

use std::io::{self, Write};

use super::Failure;
use super::args::PolicyArgs;
use super::print::{self, DIM};

pub fn show(args: PolicyArgs) -> Result<u32, Failure> {
    let mut config = args.into_policy().config()?;
    config.notices.iter().for_each(print::notice);
    if config.files.is_empty() {
        print::line(
            DIM,
            format_args!(
                "# No config file was read. Yours belongs at {}",
                config.users_file.display()
            ),
        )?;
    }
    for file in &config.files {
        print::line(DIM, format_args!("# Read {}", file.display()))?;
    }
    let settings = &mut config.settings;
    settings.mode.get_or_insert_default();
    settings.backend.get_or_insert_default();
    settings.git_write.get_or_insert_default();
    settings.network.all.get_or_insert_default();
    io::stdout().write_all(
        settings
            .to_toml()
            .map_err(|error| io::Error::other(error.to_string()))?
            .as_bytes(),
    )?;
    Ok(0)
}
