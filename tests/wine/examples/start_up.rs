//! Times a warm no-op under each backend that is named, as a ratio to the bare command.
//!
//!     scripts/wine-rig cargo run -p penfold-wine --example start_up -- windows-unelevated
//!
//! The bare command is timed twice. Given its name, Wine has `start.exe` find it and start it. Given
//! its path, Wine loads it into the first process, which no launcher can do. With `CODEX_EXE` set
//! to the path of Codex's `codex.exe`, its unelevated sandbox is timed too.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    linux::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
mod linux {
    use std::env;
    use std::error::Error;
    use std::path::Path;
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use penfold_wine::{Program, Rig};

    const ROUNDS: usize = 31;
    const ARGUMENTS: [&str; 3] = ["/d", "/c", "exit"];
    const BUILD: &str =
        "build --release --bins -p penfold -p penfold-windows --features penfold/skip-proof";
    const CODEX_CONFIG: &str = r#"
        sandbox_mode = "workspace-write"
        windows.sandbox = "unelevated"
        analytics.enabled = false
        otel.metrics_exporter = "none"
        check_for_update_on_startup = false
    "#;

    pub fn main() -> Result<(), Box<dyn Error>> {
        let rig = Rig::without_programs();
        let mut commands = commands(&rig);
        for (_, command) in &mut commands {
            rig.run(command.args(ARGUMENTS)).success();
            rig.wait_until_idle();
        }
        let medians = race(&mut commands)?;
        println!("{:20}{:>10}{:>10}{:>10}", "", "median", "÷ name", "÷ path");
        for ((name, _), time) in commands.iter().zip(&medians) {
            let [by_name, by_path] = [0, 1].map(|bare| time.div_duration_f64(medians[bare]));
            println!("{name:20}{time:>10.1?}{by_name:>10.2}{by_path:>10.2}");
        }
        Ok(())
    }

    fn commands(rig: &Rig) -> Vec<(String, Command)> {
        for program in Program::build(&BUILD.split(' ').collect::<Vec<_>>()) {
            rig.write(rig.programs().join(&program.name), program.with_fakes());
        }
        rig.compile("examples/floor.c");
        make_repository(rig, &rig.workspace());
        let mut commands = vec![
            ("by name".to_owned(), rig.wine("cmd.exe")),
            ("by path".into(), rig.wine(r"C:\windows\system32\cmd.exe")),
            ("floor.c".into(), rig.command("floor")),
        ];
        for backend in env::args().skip(1) {
            rig.set_up_for(&backend);
            let mut confined = rig.command("penfold");
            confined.args(["run", "--backend", &backend, "--", "cmd.exe"]);
            commands.push((backend, confined));
        }
        let codex_exe = env::var("CODEX_EXE").ok();
        commands.extend(codex_exe.map(|exe| ("codex".into(), codex(rig, &exe))));
        commands
    }

    fn make_repository(rig: &Rig, folder: &Path) {
        for file in ["README.md", ".git/HEAD", ".git/objects/1", ".git/refs/1"] {
            rig.write(folder.join(file), "");
        }
    }

    /// It runs without the fakes, in a home and a repository of its own.
    fn codex(rig: &Rig, exe: &str) -> Command {
        let [home, workspace] = ["codex", "project"].map(|name| rig.drive().join(name));
        rig.write(home.join("config.toml"), CODEX_CONFIG);
        make_repository(rig, &workspace);
        let mut command = rig.wine(exe);
        command.args(["sandbox", "--", "cmd.exe"]);
        command.env("CODEX_HOME", rig.windows_path(home));
        command.current_dir(workspace);
        command
    }

    /// The median time of each, with their turns interleaved.
    fn race(commands: &mut [(String, Command)]) -> Result<Vec<Duration>, Box<dyn Error>> {
        let mut times = vec![Vec::new(); commands.len()];
        for _ in 0..ROUNDS {
            for ((name, command), times) in commands.iter_mut().zip(&mut times) {
                let start = Instant::now();
                let status = command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status()?;
                times.push(start.elapsed());
                assert!(status.success(), "{name}: {status}");
            }
        }
        let median = |mut times: Vec<_>| *times.select_nth_unstable(ROUNDS / 2).1;
        Ok(times.into_iter().map(median).collect())
    }
}
