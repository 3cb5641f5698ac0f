//! The loop that an agent needs: run a command, and when it fails after a denial, ask the person
//! whether to run it again with the suggested grant.
//!
//!     cargo run -p penfold --example harness -- 'git commit -am "Fix the build"'

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Duration;
use std::{env, io, process};

use penfold::{Command, Denial, Exit, Grant, Policy, Stdio};

const TIME_LIMIT: Duration = Duration::from_secs(600);

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [script] = arguments.as_slice() else {
        eprintln!("usage: harness SCRIPT");
        process::exit(2);
    };
    match run(script, Policy::new()) {
        Ok(exit) => process::exit(exit.code().cast_signed()),
        Err(error) => {
            eprintln!("harness: {error}");
            process::exit(125);
        }
    }
}

/// The policy is this command's own copy, so that a grant does not outlast it.
fn run(script: &str, mut policy: Policy) -> Result<Exit, Box<dyn Error>> {
    let mut offered = BTreeSet::new();
    loop {
        let outcome = Command::shell(script)
            .policy(&policy)
            // The person's answers are not the command's to read.
            .stdin(Stdio::null())
            .timeout(TIME_LIMIT)
            .explain(true)
            .status()?;
        for notice in &outcome.notices {
            eprintln!("harness: {}", printable(notice));
        }
        // Tools try much that they can do without.
        if outcome.exit.success() {
            return Ok(outcome.exit);
        }

        let mut is_wider = false;
        for denial in &outcome.denials {
            describe(denial);
            let grants = &denial.allow_with;
            if !grants.is_empty() && offered.insert(grants.clone()) && is_approved(grants)? {
                for grant in grants {
                    policy.grant(grant);
                }
                is_wider = true;
            }
        }
        if !is_wider {
            return Ok(outcome.exit);
        }
    }
}

fn describe(denial: &Denial) {
    let line = format!("{} {} ({})", denial.operation, denial.target, denial.reason);
    eprintln!("harness: denied {}", printable(&line));
}

/// The command chose what was denied, so only a person may widen the policy. No answer means no.
fn is_approved(grants: &[Grant]) -> io::Result<bool> {
    let flags: Vec<_> = grants.iter().map(Grant::to_string).collect();
    let flags = printable(&flags.join(" "));
    eprint!("harness: run it again from the start, with {flags}? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
}

/// A path that the command made up must not be able to redraw the question.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
