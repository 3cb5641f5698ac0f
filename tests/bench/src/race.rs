//! Timing contenders in turn, and printing tables.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

type Lap<'a> = Box<dyn FnMut() -> Result<Duration> + 'a>;

/// Contenders that each run once in every round. The first is the base of the ratios.
#[derive(Default)]
pub struct Race<'a> {
    contenders: Vec<(String, Lap<'a>)>,
}

impl<'a> Race<'a> {
    /// Adds a contender that times itself.
    pub fn add(&mut self, name: impl Into<String>, lap: impl FnMut() -> Result<Duration> + 'a) {
        self.contenders.push((name.into(), Box::new(lap)));
    }

    pub fn add_command(&mut self, name: impl Into<String>, mut command: Command) {
        self.add(name, move || time(&mut command));
    }

    /// One round warms up. The order is shuffled, since the kernel tears a namespace down during
    /// whatever runs next.
    pub fn run(mut self, title: &str, rounds: usize) -> Result<()> {
        let mut times = vec![Vec::new(); self.contenders.len()];
        let mut order: Vec<usize> = (0..times.len()).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..=rounds {
            random.shuffle(&mut order);
            for &index in &order {
                let (name, lap) = &mut self.contenders[index];
                let time = lap().with_context(|| format!("{title}: {name}"))?;
                times[index].extend((round > 0).then_some(time));
            }
        }
        times.iter_mut().for_each(|times| times.sort());
        let millis = |times: &[Duration], percent: usize| {
            times[times.len() * percent / 100].as_secs_f64() * 1e3
        };
        heading(
            &format!("{title} ({rounds} rounds)"),
            &["", "Median, ms", "10% to 90%", "Ratio"],
        );
        for ((name, _), own) in self.contenders.iter().zip(&times) {
            let [low, median, high] = [10, 50, 90].map(|percent| millis(own, percent));
            let ratio = median / millis(&times[0], 50);
            println!("| {name} | {median:.2} | {low:.2} to {high:.2} | {ratio:.2} |");
        }
        Ok(())
    }
}

/// From spawn to exit. A command that fails has no time.
pub fn time(command: &mut Command) -> Result<Duration> {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let status = command
        .status()
        .with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let elapsed = start.elapsed();
    ensure!(
        status.success(),
        "{status}; a second try said: {}",
        complaint(command)?
    );
    Ok(elapsed)
}

fn complaint(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::piped()).output()?;
    Ok(String::from_utf8_lossy(&output.stderr).trim().to_owned())
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stdout(Stdio::piped())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(
        output.status.success(),
        "{:?}: {}",
        command.get_program(),
        output.status
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}
