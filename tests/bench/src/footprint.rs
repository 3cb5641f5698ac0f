//! Memory, and what runs leave behind.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::fixture::Fixture;
use crate::race::{self, heading};

/// The value on a `NAME: VALUE` line of a file in `/proc`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// A command that has printed a line, and now waits for the end of its input.
pub struct Waiting(Child);

impl Waiting {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut waiting = Self::spawn(command)?;
        waiting.until_ready()?;
        Ok(waiting)
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?,
        ))
    }

    fn until_ready(&mut self) -> Result<()> {
        let output = self.0.stdout.as_mut().context("no pipe")?;
        let length = BufReader::new(output).read_line(&mut String::new())?;
        ensure!(length > 0, "the command ended before it was ready");
        Ok(())
    }

    /// Prints a row about the launcher and those of its descendants that are copies of it.
    pub fn print_memory(mut self, label: &str) -> Result<()> {
        let all = descendants(&self.0.id().to_string());
        let program =
            |status: &str| fs::read_link(format!("/proc/{}/exe", field(status, "Pid")?)).ok();
        let is_own = |status: &&String| program(status) == program(&all[0]);
        let numbers = |key| -> Vec<f64> {
            let number = |status: &String| field(status, key)?.split(' ').next()?.parse().ok();
            all.iter().filter(is_own).filter_map(number).collect()
        };
        let peaks = numbers("VmHWM");
        println!(
            "| {label} | {} | {} | {:.1} | {:.1} |",
            peaks.len(),
            numbers("Threads").iter().sum::<f64>(),
            peaks.iter().copied().fold(0.0, f64::max) / 1024.0,
            peaks.iter().sum::<f64>() / 1024.0,
        );
        ensure!(self.0.wait()?.success(), "{label} failed");
        Ok(())
    }
}

/// The status file of a process and of each of its descendants.
fn descendants(pid: &str) -> Vec<String> {
    let status = |folder: PathBuf| fs::read_to_string(folder.join("status")).ok();
    let mut others: Vec<String> = processes().filter_map(status).collect();
    let mut family: Vec<String> = others
        .extract_if(.., |other| field(other, "Pid") == Some(pid))
        .collect();
    let is_child = |other: &String, of: &[String]| {
        of.iter()
            .any(|parent| field(parent, "Pid") == field(other, "PPid"))
    };
    while let Some(index) = others.iter().position(|other| is_child(other, &family)) {
        family.push(others.swap_remove(index));
    }
    family
}

fn processes() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok())
        .map(|entry| entry.path())
}

pub fn memory_heading(title: &str) {
    heading(
        title,
        &["", "Processes", "Threads", "Largest, MiB", "Together, MiB"],
    );
}

fn waiting_shell(fixture: &Fixture, flags: &str) -> Command {
    let mut command = fixture.penfold(&format!("run {flags} -- sh -c"));
    command.arg("echo ready; cat");
    command
}

pub fn memory(bench: &Bench) -> Result<()> {
    let fixture = Fixture::lived_in(bench)?;
    memory_heading("Peak resident memory of penfold's own processes");
    for flags in [
        "",
        "--explain",
        "--allow-host @npm",
        "--backend linux-landlock",
    ] {
        let label = format!("`{}`", format!("penfold run {flags}").trim());
        Waiting::start(&mut waiting_shell(&fixture, flags))?.print_memory(&label)?;
    }
    Ok(())
}

pub fn leaks(bench: &Bench) -> Result<()> {
    const AT_ONCE: usize = 64;
    let fixture = Fixture::lived_in(bench)?;
    let start = Instant::now();
    let spawn = |_| Waiting::spawn(&mut waiting_shell(&fixture, ""));
    let mut crowd = (0..AT_ONCE).map(spawn).collect::<Result<Vec<_>>>()?;
    crowd.iter_mut().try_for_each(Waiting::until_ready)?;
    let ready = start.elapsed().as_millis();
    let succeeded = crowd
        .iter_mut()
        .filter_map(|run| run.0.wait().ok())
        .filter(|status| status.success())
        .count();
    heading(
        "Runs at once in one workspace",
        &["Started", "Succeeded", "All running after, ms"],
    );
    println!("| {AT_ONCE} | {succeeded} | {ready} |");

    let mut command = fixture.penfold("run -- true");
    // The first run makes the workspace's state.
    race::time(&mut command)?;
    let (runs, before) = (bench.scaled(2000), census(&fixture)?);
    (0..runs).try_for_each(|_| race::time(&mut command).map(drop))?;
    heading(&format!("{runs} runs in a row"), &["", "Before", "After"]);
    for ((name, before), (_, after)) in before.into_iter().zip(census(&fixture)?) {
        println!("| {name} | {before} | {after} |");
    }
    Ok(())
}

/// The last three counts are the whole machine's, so other work moves them.
fn census(fixture: &Fixture) -> Result<[(&'static str, usize); 5]> {
    // The kernel frees namespaces in the background.
    thread::sleep(Duration::from_secs(2));
    let works_here = |process: &PathBuf| {
        fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == fixture.workspace)
    };
    let first_number = |text: &str| {
        text.split_whitespace()
            .next()
            .unwrap_or_default()
            .parse::<usize>()
    };
    let read = |path: &str| fs::read_to_string(Path::new("/proc").join(path));
    let kernel_memory =
        first_number(field(&read("meminfo")?, "SUnreclaim").context("no SUnreclaim")?)?;
    Ok([
        (
            "Files and folders in the workspace, home and state",
            fixture.count_entries(),
        ),
        (
            "Processes in the workspace",
            processes().filter(works_here).count(),
        ),
        ("Mounts", read("self/mountinfo")?.lines().count()),
        ("Open files", first_number(&read("sys/fs/file-nr")?)?),
        (
            "Kernel memory that cannot be reclaimed, MiB",
            kernel_memory / 1024,
        ),
    ])
}
