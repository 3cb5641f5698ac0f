//! `penfold run`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use penfold::{Command, Denial, Exit, Grant, Outcome, Prepared, Report};

use super::args::RunArgs;
use super::report_file::ReportFile;
use super::{Failure, print};

/// How many targets on one line, and how many lines, the summary shows.
const MOST_TARGETS: usize = 3;
const MOST_LINES: usize = 10;

pub fn run(args: RunArgs) -> Result<u32, Failure> {
    let mut words = args.command.into_iter();
    let mut command = match args.script {
        Some(script) => Command::shell(script),
        None => Command::new(words.next().unwrap_or_default()),
    };
    command
        .args(words)
        .policy(&args.policy.into_policy())
        .explain(args.explain)
        .take_over_signals(true)
        .for_the_command_line();
    if let Some(limit) = args.timeout {
        command.timeout(limit);
    }

    let prepared = command.prepare();
    let plan = prepared.as_ref().ok().map(Prepared::plan);
    let report = match args.report.map(|path| ReportFile::open(&path, plan)) {
        // The refusal is what the caller must hear of, and follows.
        Some(Err(failure)) if plan.is_none() => {
            print::notice(failure);
            None
        }
        opened => opened.transpose()?,
    };
    let result = prepared.and_then(|prepared| {
        prepared.plan().notices().for_each(print::notice);
        prepared.spawn()?.wait()
    });
    if let Some(file) = report {
        // The command may have run, so its status stands whatever becomes of the report.
        let contents = result.as_ref().map_or_else(Report::from, Report::from);
        file.write(&contents).unwrap_or_else(print::notice);
    }
    let outcome = result?;
    summarise(&outcome, args.explain);
    // A shell abandons its loop or script only if Ctrl-C itself ended the child.
    #[cfg(unix)]
    if outcome.exit == Exit::Signal(2) && (io::stdin().is_terminal() || io::stderr().is_terminal())
    {
        // If this returns, the exit status below says the same.
        let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT);
    }
    Ok(outcome.exit.code())
}

fn summarise(outcome: &Outcome, explain: bool) {
    outcome.notices.iter().for_each(print::notice);
    for path in &outcome.appeared {
        print::notice(format_args!(
            "{} appeared during the run; look at it before a tool outside the sandbox obeys it",
            path.display()
        ));
    }
    let has_failed = matches!(outcome.exit, Exit::Code(1..));
    if outcome.exit == Exit::TimedOut {
        print::notice("the command was ended when its --timeout ran out");
    }
    if explain {
        denial_lines(&outcome.denials)
            .iter()
            .for_each(print::notice);
        if has_failed && outcome.denials.is_empty() {
            let unobserved: Vec<String> = outcome
                .unobserved
                .iter()
                .map(|kind| format!("{kind}s"))
                .collect();
            print::notice(match unobserved.join(" and ") {
                kinds if kinds.is_empty() => "the sandbox denied nothing".to_owned(),
                kinds => format!(
                    "no denial was seen; denied {kinds} are not all recorded, so ask `penfold why`"
                ),
            });
        }
    } else if has_failed && io::stderr().is_terminal() {
        print::notice(
            "the command failed; if the sandbox is the cause, --explain shows what it denied",
        );
    }
}

/// One line for each cause and remedy. Where there are too many, the causes take turns.
fn denial_lines(denials: &[Denial]) -> Vec<String> {
    let mut causes: BTreeMap<_, BTreeMap<_, Vec<&str>>> = BTreeMap::new();
    for denial in denials {
        let remedies = causes
            .entry((denial.operation, &denial.reason))
            .or_default();
        let targets = remedies.entry(widest_remedy(denial, denials)).or_default();
        targets.push(&denial.target);
    }
    let mut lines = Vec::new();
    for ((operation, reason), remedies) in &causes {
        for (turn, (grants, targets)) in remedies.iter().enumerate() {
            let mut shown = targets[..targets.len().min(MOST_TARGETS)].join(", ");
            if targets.len() > MOST_TARGETS {
                shown += &format!(" and {} more", targets.len() - MOST_TARGETS);
            }
            let line = format!("denied {operation} {shown} ({reason}); {}", remedy(grants));
            lines.push((turn, lines.len(), line));
        }
    }
    lines.sort();
    let left_out = lines.drain(lines.len().min(MOST_LINES)..).count();
    lines.sort_by_key(|(_, place, _)| *place);
    let more = (left_out > 0).then(|| format!("{left_out} more; --report FILE lists them all"));
    let lines = lines.into_iter().map(|(_, _, line)| line);
    lines.chain(more).collect()
}

/// A folder that must be opened for the same cause needs no flags for what is in it, except for the
/// names that a root protects. Those all begin with a dot.
fn widest_remedy<'a>(denial: &'a Denial, all: &'a [Denial]) -> &'a [Grant] {
    let holds_it = |other: &'a Denial| match (&other.allow_with[..], &denial.allow_with[..]) {
        ([Grant::Write(outer)], [Grant::Write(inner)]) if other.reason == denial.reason => inner
            .strip_prefix(outer)
            .is_ok_and(|rest| {
                !rest
                    .iter()
                    .any(|it| it.as_encoded_bytes().starts_with(b"."))
            })
            .then_some((outer.as_os_str().len(), &other.allow_with)),
        _ => None,
    };
    let widest = all.iter().filter_map(holds_it).min();
    widest.map_or(&denial.allow_with, |(_, grants)| grants)
}

pub fn remedy(grants: &[Grant]) -> String {
    let flags: Vec<String> = grants.iter().map(Grant::to_string).collect();
    if flags.is_empty() {
        "no further flag is suggested".to_owned()
    } else {
        format!("allow with {}", flags.join(" "))
    }
}
