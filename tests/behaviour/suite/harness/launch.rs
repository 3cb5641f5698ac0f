//! Starting programs in a scene, confined or not.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::settings::{asked_backend, is_explaining, penfold_path, probe_path};
use super::{Done, Running, Scene, Session, Words, skip};

impl Scene {
    /// An unconfined program, with three pipes.
    pub fn command(&self, program: impl Words) -> Command {
        let words = program.words();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.cwd);
        command.env_clear().envs(&self.variables);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// A command line of penfold, with what this pass of the suite adds to it.
    pub fn penfold_line(&self, arguments: impl Words) -> Vec<OsString> {
        let mut words = arguments.words();
        let own = arguments.texts();
        let has = |flag: &str| own.iter().take_while(|w| *w != "--").any(|w| w == flag);
        let verb = own.first().map_or("", String::as_str);
        if verb == "run" && is_explaining() && !has("--explain") {
            words.insert(1, "--explain".into());
        }
        let takes_a_policy = ["run", "plan", "why", "check"].contains(&verb);
        if let Some(backend) = asked_backend().filter(|_| takes_a_policy && !has("--backend")) {
            words.splice(1..1, ("--backend", backend).words());
        }
        (&self.wrapper, penfold_path(), words).words()
    }

    pub fn penfold(&self, arguments: impl Words) -> Command {
        self.command(self.penfold_line(arguments))
    }

    #[track_caller]
    pub fn cli(&self, arguments: impl Words) -> Done {
        Done::of(&mut self.penfold(arguments))
    }

    #[track_caller]
    pub fn plan(&self, flags: impl Words) -> Value {
        self.cli(("plan --json", flags)).json()
    }

    #[track_caller]
    pub fn run(&self, flags: impl Words, program: impl Words) -> Done {
        self.cli(("run", flags, "--", program))
    }

    pub fn probe_command(&self, flags: impl Words, steps: impl Words) -> Command {
        self.penfold(("run", flags, "--", (probe_path(), steps)))
    }

    /// Takes steps in the sandbox, up to the first that fails.
    #[track_caller]
    pub fn probe(&self, flags: impl Words, steps: impl Words) -> Done {
        Done::of(&mut self.probe_command(flags, steps))
    }

    pub fn start(&self, flags: impl Words, steps: impl Words) -> Running {
        Running::start(&mut self.probe_command(flags, steps))
    }

    /// A probe in the sandbox that takes one step at a time.
    #[track_caller]
    pub fn enter(&self, flags: impl Words) -> Session {
        Session::with(self.start(flags, "serve"))
    }

    /// The same, unconfined.
    #[track_caller]
    pub fn outside(&self) -> Session {
        Session::with(Running::start(&mut self.command((probe_path(), "serve"))))
    }

    /// Runs a program unconfined, and demands success.
    #[track_caller]
    pub fn host(&self, program: impl Words) -> String {
        Done::of(&mut self.command(program)).ok()
    }

    /// Demands that nothing runs, and that one line gives the cause.
    #[track_caller]
    pub fn refuses(&self, flags: impl Words, cause: &[&str]) {
        self.probe(flags, "say ran").fails_in_one_line(125, cause);
    }

    /// Skips the case if the backend refuses the flags, which `linux` has no reason to do.
    #[track_caller]
    pub fn needs_flags(&self, flags: impl Words) {
        let planned = self.cli(("plan", &flags));
        if super::backend() != "linux" && planned.status.code() == Some(125) {
            planned.fails_in_one_line(125, &[]);
            let mut names = flags.texts();
            names.retain(|word| word.starts_with("--"));
            names.dedup();
            if names.is_empty() {
                names.push("the case's config".to_owned());
            }
            skip(format!("{} refuses {}", super::backend(), names.join(" ")));
        }
    }
}
