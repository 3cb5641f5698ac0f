//! `penfold check`

use std::env;

use penfold::{Attempt, Check};
use serde::Serialize;

use super::args::ShowArgs;
use super::print::{self, BAD, BOLD, CAUTION, Cell, GOOD, PLAIN, cell};
use super::{Failure, plan};

pub fn run(args: ShowArgs) -> Result<u32, Failure> {
    #[derive(Serialize)]
    struct Document<'a> {
        version: u32,
        holds: bool,
        #[serde(flatten)]
        check: &'a Check,
    }

    let canary = env::current_exe().map_err(Failure::OwnExecutable)?;
    let check = penfold::check(&args.policy.into_policy(), &canary)?;
    let holds = check.holds();
    if args.json {
        print::json(&Document {
            version: 1,
            holds,
            check: &check,
        })?;
    } else {
        let heading = ["Guarantee", "Attempt", "Unconfined", "In the sandbox"];
        let mut rows = vec![heading.map(|title| cell(BOLD, title)).into()];
        rows.extend(check.attempts.iter().map(row));
        print::table("", &rows)?;
        print::section(
            &format!("Stated by {}", check.backend),
            &plan::guarantee_rows(&check.guarantees),
        )?;
        print::line(PLAIN, "")?;
        match holds {
            true => print::line(GOOD, "Every claim holds on this machine.")?,
            false => print::line(
                BAD,
                "A claim does not hold on this machine. Do not rely on the sandbox here.",
            )?,
        }
    }
    Ok(u32::from(!holds))
}

fn row(attempt: &Attempt) -> Vec<Cell> {
    let control = match attempt.control_succeeded {
        true => cell(PLAIN, "worked"),
        false => cell(BAD, "FAILED"),
    };
    let confined = match (attempt.stopped, attempt.claimed) {
        (true, _) => cell(GOOD, "stopped"),
        (false, false) => cell(CAUTION, "worked, as granted or stated"),
        (false, true) => cell(BAD, "GOT THROUGH"),
    };
    vec![
        cell(PLAIN, attempt.guarantee),
        cell(PLAIN, &attempt.action),
        control,
        confined,
    ]
}
