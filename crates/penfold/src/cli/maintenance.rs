//! `penfold setup`, `status`, `repair`, `forget` and `uninstall`

use penfold::maintenance::{self, Health, SetupOptions, StatusItem};

use super::Failure;
use super::args::SetupArgs;
use super::print::{self, BAD, CAUTION, DIM, GOOD, PLAIN, cell};

pub fn setup(args: SetupArgs) -> Result<u32, Failure> {
    let options = SetupOptions {
        for_user: args.for_user,
        all_loopback: args.loopback.is_some_and(|ports| ports == "all"),
    };
    let announce = |text: &str| text.lines().for_each(print::notice);
    list(
        maintenance::setup(&options, announce),
        "nothing needed setting up",
    )
}

/// Exits with 1 if anything is broken.
pub fn list(
    items: Result<Vec<StatusItem>, penfold::Error>,
    when_empty: &str,
) -> Result<u32, Failure> {
    let items = items?;
    if items.is_empty() {
        print::line(PLAIN, when_empty)?;
    }
    let row = |item: &StatusItem| {
        let health = match item.health {
            Health::Ok => cell(GOOD, "ok"),
            Health::Changed => cell(GOOD, "done"),
            Health::Broken => cell(BAD, "broken"),
            _ => cell(CAUTION, "pending"),
        };
        vec![health, cell(PLAIN, &item.subject), cell(DIM, &item.detail)]
    };
    print::table("", &items.iter().map(row).collect::<Vec<_>>())?;
    Ok(items
        .iter()
        .any(|item| item.health == Health::Broken)
        .into())
}
