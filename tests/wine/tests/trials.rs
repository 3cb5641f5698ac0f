//! The model's random trials, with the tokens and ACLs that the real executables make.

#![cfg(test)]
#![cfg(target_os = "linux")]

use std::path::PathBuf;

use penfold_model::Volume;
use penfold_model::trial::{self, Allowed, Confinement, RunOptions, Sandbox};
use penfold_wine::Rig;
use serde_json::Value;

const REFUSED: u32 = 125;

struct Executables {
    rig: Rig,
    backend: &'static str,
}

impl Executables {
    fn flags(&self, options: &RunOptions) -> Vec<String> {
        let switches = [
            (options.read_only, "--mode=read-only"),
            (options.git_write, "--git-write"),
            (options.net, "--net"),
        ];
        let mut flags = vec![format!("--backend={}", self.backend)];
        flags.extend(
            switches
                .iter()
                .filter(|(is_on, _)| *is_on)
                .map(|(_, flag)| flag.to_string()),
        );
        for (flag, paths) in [
            ("workspace", &vec![options.workspace.clone()]),
            ("write", &options.write),
            ("protect", &options.protect),
            ("hide", &options.hide),
            ("read", &options.read),
        ] {
            flags.extend(
                paths
                    .iter()
                    .map(|path| format!("--{flag}={}", self.rig.windows_path(path))),
            );
        }
        flags
    }

    fn rule(&self, rule: &Value) -> (PathBuf, Allowed) {
        let (_drive, path) = rule["path"].as_str().unwrap().split_once('\\').unwrap();
        let allowed = match rule["access"].as_str().unwrap() {
            "write" => Allowed::Writing,
            "read" => Allowed::Reading,
            _ => Allowed::Nothing,
        };
        (self.rig.drive().join(path.replace('\\', "/")), allowed)
    }
}

impl Sandbox for Executables {
    fn hides(&self) -> bool {
        self.backend == "windows-elevated"
    }

    fn set_up(&mut self) {
        self.rig.set_up_for(self.backend);
    }

    fn with_volume<T>(&mut self, task: impl FnOnce(&mut Volume) -> T) -> T {
        self.rig.edit(|machine| task(&mut machine.files))
    }

    fn confine(&mut self, options: &RunOptions) -> Option<Confinement> {
        let penfold = |verb, rest: &[&str]| {
            let mut command = self.rig.command("penfold");
            let output = self
                .rig
                .run(command.arg(verb).args(self.flags(options)).args(rest));
            print!("{}", output.stderr);
            (output.code != REFUSED).then(|| output.success().stdout.clone())
        };
        let plan: Value = serde_json::from_str(&penfold("plan", &["--json"])?).unwrap();
        penfold("run", &["-c", "exit"])?;
        self.rig.wait_until_idle();
        let rules = plan["policy"]["rules"].as_array().unwrap().iter();
        Some(Confinement::new(
            self.rig.last_token(),
            rules.map(|it| self.rule(it)).collect(),
        ))
    }

    fn undo(&mut self) {
        self.rig.penfold(&["uninstall"]).success();
    }
}

fn holds_on_random_trees(backend: &'static str) {
    let (mut runs, seeds) = (0, trial::seeds(4));
    for seed in seeds.clone() {
        let rig = Rig::start();
        let verdict = trial::run(seed, &mut Executables { rig, backend }).unwrap();
        assert!(verdict.breaches.is_empty(), "seed {seed}: {verdict}");
        runs += verdict.runs.len();
    }
    assert!(runs > 2 * seeds.count(), "too many runs were refused");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_unelevated_backend_has_every_property_that_it_claims() {
    holds_on_random_trees("windows-unelevated");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn the_elevated_backend_has_every_property_that_it_claims() {
    holds_on_random_trees("windows-elevated");
}
