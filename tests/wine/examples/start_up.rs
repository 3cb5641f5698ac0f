//! Times a warm no-op under each backend that is named, as a ratio to the bare command.
//!
//!     scripts/wine-rig cargo run -p penfold-wine --example start_up -- windows-unelevated

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::process::Command;
    use std::time::Instant;

    use penfold_wine::{Program, Rig};

    const ROUNDS: usize = 51;
    const NO_OP: [&str; 4] = ["cmd.exe", "/d", "/c", "exit"];

    let rig = Rig::without_programs().ok_or("this needs scripts/wine-rig")?;
    let build =
        "build --release --bins -p penfold -p penfold-windows --features penfold/skip-proof";
    for program in Program::build(&build.split(' ').collect::<Vec<_>>()) {
        rig.write(rig.programs().join(&program.name), program.with_fakes());
    }
    for file in ["README.md", ".git/HEAD", ".git/objects/1", ".git/refs/1"] {
        rig.write(file, "");
    }
    for backend in std::env::args().skip(1) {
        rig.set_up_for(&backend);
        let mut commands = [
            Command::new("wine"),
            rig.command("penfold"),
            rig.command("penfold"),
        ];
        commands[0].args(NO_OP).current_dir(rig.workspace());
        commands[1]
            .arg("--version")
            .stdout(std::process::Stdio::null());
        commands[2]
            .args(["run", "--backend", &backend, "--"])
            .args(NO_OP);
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (command, times) in commands.iter_mut().zip(&mut times) {
                let start = Instant::now();
                assert!(command.status()?.success());
                times.push(start.elapsed());
            }
        }
        let [bare, loading, confined] =
            times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
        let ratio = confined.div_duration_f64(bare);
        println!(
            "{backend}: {confined:.1?}, {ratio:.2} times the bare {bare:.1?}; `penfold --version` takes {loading:.1?}"
        );
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {}
