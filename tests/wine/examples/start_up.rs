//! Times a warm no-op under each backend that is named, as a ratio to the bare command.
//!
//!     scripts/wine-rig cargo run -p penfold-wine --example start_up -- windows-unelevated
//!
//! The bare command is timed twice. Given its name, Wine has `start.exe` find it and start it. Given
//! its path, Wine loads it into the first process, which no launcher can do.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::time::Instant;

    use penfold_wine::{Program, Rig};

    const ROUNDS: usize = 51;
    const ARGUMENTS: [&str; 3] = ["/d", "/c", "exit"];

    let rig = Rig::without_programs().ok_or("this needs scripts/wine-rig")?;
    let build =
        "build --release --bins -p penfold -p penfold-windows --features penfold/skip-proof";
    for program in Program::build(&build.split(' ').collect::<Vec<_>>()) {
        rig.write(rig.programs().join(&program.name), program.with_fakes());
    }
    rig.compile("examples/floor.c");
    for file in ["README.md", ".git/HEAD", ".git/objects/1", ".git/refs/1"] {
        rig.write(file, "");
    }
    let mut commands = vec![
        ("by name".to_owned(), rig.wine("cmd.exe")),
        ("by path".into(), rig.wine(r"C:\windows\system32\cmd.exe")),
        ("floor.c".into(), rig.command("floor")),
    ];
    for backend in std::env::args().skip(1) {
        rig.set_up_for(&backend);
        let mut confined = rig.command("penfold");
        confined.args(["run", "--backend", &backend, "--", "cmd.exe"]);
        commands.push((backend, confined));
    }
    for (_, command) in &mut commands {
        rig.run(command.args(ARGUMENTS)).success();
        rig.wait_until_idle();
    }

    let mut times = vec![Vec::new(); commands.len()];
    for _ in 0..ROUNDS {
        for ((_, command), times) in commands.iter_mut().zip(&mut times) {
            let start = Instant::now();
            assert!(command.status()?.success());
            times.push(start.elapsed());
        }
    }
    let median = |mut times: Vec<_>| *times.select_nth_unstable(ROUNDS / 2).1;
    let medians: Vec<_> = times.into_iter().map(median).collect();
    println!("{:20}{:>10}{:>10}{:>10}", "", "median", "÷ name", "÷ path");
    for ((name, _), time) in commands.iter().zip(&medians) {
        let [by_name, by_path] = [0, 1].map(|bare| time.div_duration_f64(medians[bare]));
        println!("{name:20}{time:>10.1?}{by_name:>10.2}{by_path:>10.2}");
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {}
