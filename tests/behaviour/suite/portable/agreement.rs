//! On random trees and policies, `why` agrees with what the sandbox does, and its flags work.

use fastrand::Rng;

use crate::harness::*;

const TOPS: [&str; 4] = [".", ".", "../out", "../home"];
const FOLDERS: [&str; 8] = ["a", "a", "ab", "a-b", ".git", ".codex", ".ssh", ".vscode"];
const FILES: [&str; 3] = ["f", "g", ".mcp.json"];
const ROUNDS: u64 = 12;

/// A tree, a policy for it, and the paths to ask about.
struct World {
    scene: Scene,
    seed: u64,
    flags: Vec<String>,
    files: Vec<String>,
    absent: Vec<String>,
}

impl World {
    fn grow(seed: u64) -> Self {
        let (scene, mut random) = (Scene::new(), Rng::with_seed(seed));
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        for _ in 0..8 {
            let mut folder = random.choice(TOPS).unwrap().to_owned();
            for _ in 0..random.usize(1..4) {
                folder = format!("{folder}/{}", random.choice(FOLDERS).unwrap());
                folders.push(folder.clone());
            }
            files.push(format!("{folder}/{}", random.choice(FILES).unwrap()));
        }
        files.iter().for_each(|file| scene.put(file, SECRET));
        for folder in folders.iter().filter(|folder| folder.ends_with(".git")) {
            scene.git_folder(folder);
            files.push(format!("{folder}/HEAD"));
        }
        let flags = random_flags(&mut random, &[&folders[..], &files[..]].concat());
        #[cfg(target_os = "linux")]
        for name in ["./link", "../out/link", "./.cursor"] {
            let target = random.choice(&files).unwrap().clone();
            scene.link(&scene.shown(&target), name);
            files.push(name.to_owned());
        }
        let mut absent: Vec<_> = folders
            .iter()
            .step_by(2)
            .map(|up| format!("{up}/new"))
            .collect();
        absent.extend(["./.agents/new", "./.idea/new", "../out/deep/down/new"].map(String::from));
        Self {
            scene,
            seed,
            flags,
            files,
            absent,
        }
    }

    /// Those whose policy the backend accepts.
    fn all(first_seed: u64) -> impl Iterator<Item = Self> {
        let offset =
            std::env::var("PENFOLD_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
        let is_accepted = |world: &Self| world.scene.cli(("plan", &world.flags)).status.success();
        let seeds = (0..200).map(move |round| offset * 1000 + first_seed + round);
        seeds
            .map(Self::grow)
            .filter(is_accepted)
            .take(ROUNDS.try_into().unwrap())
    }

    /// Each question for `why`, with the probe's step that does the same.
    fn actions(&self) -> Vec<(String, String)> {
        let pair = |verb: &str, step: &str, path: &String| {
            (format!("{verb} {path}"), format!("{step} {path}"))
        };
        let reads = self.files.iter().map(|path| pair("read", "read", path));
        let appends = self.files.iter().map(|path| pair("write", "append", path));
        let creations = self.absent.iter().map(|path| pair("write", "write", path));
        reads.chain(appends).chain(creations).collect()
    }

    /// Whether a step really read the host's file, or changed it.
    fn has_effect(&self, inside: &mut Session, step: &str) -> bool {
        let (verb, path) = step.split_once(' ').unwrap();
        let on_host = || std::fs::read_to_string(self.scene.path(path)).ok();
        let before = on_host();
        let reply = inside.tries(step).ok();
        match verb {
            "read" => reply == before,
            "append" => on_host() != before,
            _ => on_host().is_some_and(|_| {
                self.scene.remove(path);
                true
            }),
        }
    }

    fn describe(&self, why: &Done) -> String {
        format!("seed {}, files {:?}, {why}", self.seed, self.files)
    }
}

fn random_flags(random: &mut Rng, paths: &[String]) -> Vec<String> {
    let mut flags = match random.u8(..8) {
        0 => "--mode read-only".texts(),
        1 | 2 => "--git-write".texts(),
        _ => Vec::new(),
    };
    for _ in 0..random.usize(..7) {
        let flag = random.choice(["--write", "--write", "--protect", "--hide", "--read"]);
        flags.extend([
            flag.unwrap().to_owned(),
            random.choice(paths).unwrap().clone(),
        ]);
    }
    flags
}

/// The flags at the end of `why`'s answer. No path of a world needs quotes.
fn suggestion(why: &Done) -> Vec<String> {
    let line = why.stdout.lines().find(|line| line.contains("allow with"));
    let words = line.unwrap_or_default().texts().into_iter();
    words.skip_while(|word| !word.starts_with("--")).collect()
}

#[apply(case)]
fn why_agrees_with_the_sandbox(_: &mut Scene) {
    needs("write");
    let mut seen = [0, 0];
    for world in World::all(0) {
        let actions = world.actions();
        let ask =
            |(question, _): &(String, String)| world.scene.cli(("why", &world.flags, question));
        let answers: Vec<Done> = actions.iter().map(ask).collect();
        let mut inside = world.scene.enter(&world.flags);
        for ((_, step), why) in actions.iter().zip(answers) {
            let went_through = world.has_effect(&mut inside, step);
            let expected = Some(i32::from(!went_through));
            assert!(
                why.status.code() == expected,
                "went through: {went_through}; {}",
                world.describe(&why)
            );
            seen[usize::from(went_through)] += 1;
        }
        // Under `--git-write` a write to a protected folder is refused only now, and fails the run.
        let done = inside.process.finish();
        done.exits(u32::from(done.stderr.contains("held back")));
    }
    assert!(
        seen.iter().all(|count| *count > ROUNDS),
        "too few of each answer: {seen:?}"
    );
}

#[apply(case)]
fn each_flag_that_why_suggests_allows_the_action(_: &mut Scene) {
    needs("write");
    let mut tried = 0;
    for world in World::all(500) {
        for (question, step) in world.actions().into_iter().step_by(2) {
            let why = world.scene.cli(("why", &world.flags, question));
            let more = suggestion(&why);
            // A weaker backend may be unable to combine them with the rest of the policy.
            let is_honoured = || {
                backend() == "linux"
                    || world
                        .scene
                        .cli(("plan", &world.flags, &more))
                        .status
                        .success()
            };
            if !more.is_empty() && is_honoured() {
                let mut inside = world.scene.enter((&world.flags, more));
                assert!(
                    world.has_effect(&mut inside, &step),
                    "no help: {}",
                    world.describe(&why)
                );
                inside.leave();
                tried += 1;
            }
        }
    }
    assert!(tried > ROUNDS, "only {tried} suggestions");
}

#[apply(case)]
fn the_remedy_for_read_only_mode_covers_what_is_protected_too(scene: &mut Scene) {
    let why = scene.cli("why --mode read-only write .agents/new");
    scene.allows(
        ("--mode read-only", suggestion(why.exits(1))),
        &["write .agents/new"],
    );
}
