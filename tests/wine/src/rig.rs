//! One test's Windows machine, and the way to run programs on it.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use penfold_model::firewall::Flow;
use penfold_model::{Descriptor, Operation, Token, Volume, stock};

use crate::drive::{Drive, Letter};
use crate::server::Server;
use crate::{Build, Call, Fault, Launch, Machine, Output, Snapshot, Who};

/// What Wine itself needs of this process's environment.
const FOR_WINE: [&str; 4] = ["PATH", "WINEPREFIX", "WINEDEBUG", "WINEDLLOVERRIDES"];

/// Far longer than anything takes on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A scratch drive with a stock profile, the programs, and a [`Machine`] that answers their calls.
///
/// Paths are Linux paths. A relative one starts at the workspace.
pub struct Rig {
    server: Server,
    drive: Drive,
}

impl Rig {
    /// A machine with the programs that skip their proof.
    pub fn start() -> Self {
        Self::with(Build::SkipProof)
    }

    /// A machine with the programs of one build.
    pub fn with(build: Build) -> Self {
        let rig = Self::without_programs();
        for program in build.programs() {
            rig.write(rig.programs().join(&program.name), program.with_fakes());
        }
        rig
    }

    /// A machine with nothing installed.
    pub fn without_programs() -> Self {
        let rig = env::var_os("PENFOLD_RIG").expect("this runs inside scripts/wine-rig");
        Self::create(Path::new(&rig)).expect("a scratch machine can be made")
    }

    fn create(rig: &Path) -> io::Result<Self> {
        let drive = Drive::new(rig)?;
        let machine = Machine::stock(Volume::stock(drive.root())?, drive.letter());
        let socket = format!(
            "penfold-rig-{:x}",
            RandomState::new().hash_one(drive.root())
        );
        let server = Server::start(machine, &socket)?;
        fs::write(drive.root().join("rig-socket"), socket)?;
        let rig = Self { server, drive };
        fs::create_dir_all(rig.workspace())?;
        Ok(rig)
    }

    /// The root of the machine's drive.
    pub fn drive(&self) -> PathBuf {
        self.drive.root().to_owned()
    }

    /// The user's profile.
    pub fn home(&self) -> PathBuf {
        self.drive().join(stock::HOME)
    }

    /// An empty folder in the profile, where programs start.
    pub fn workspace(&self) -> PathBuf {
        self.home().join("project")
    }

    /// The folder of the executables, which is in the profile and on `PATH`.
    pub fn programs(&self) -> PathBuf {
        self.home().join(".cargo/bin")
    }

    /// How Windows programs spell a path.
    pub fn windows_path(&self, path: impl AsRef<Path>) -> String {
        let path = self.workspace().join(path);
        self.edit(|machine| machine.windows_path(&path))
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.workspace().join(path);
        let folder = path.parent().expect("a file has a folder");
        (fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents)))
            .expect("the scratch drive is writable");
    }

    /// Compiles a C file of this package, and installs the program. One that calls `ProcessPrng`
    /// has the fakes.
    #[track_caller]
    pub fn compile(&self, source: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
        let name = source.file_name().expect("a file has a name");
        let prefix = env::var_os("WINEPREFIX").expect("the rig has a prefix");
        let built = Command::new("x86_64-w64-mingw32-gcc")
            .args(["-O1", "-Wall", "-Wextra", "-Werror", "-s", "-o"])
            .arg(self.programs().join(name).with_extension("exe"))
            .arg(&source)
            .arg(Path::new(&prefix).join("drive_c/windows/system32/penfold_rig_fake.dll"))
            .arg("-lnetapi32")
            .status();
        assert!(built.expect("MinGW is installed").success());
    }

    /// A command for an installed program, named without `.exe`, to spawn and watch yourself.
    pub fn command(&self, program: &str) -> Command {
        self.wine(&self.windows_path(self.programs().join(format!("{program}.exe"))))
    }

    /// The same for a program as Wine is to be told of it.
    pub fn wine(&self, program: &str) -> Command {
        self.edit(Machine::settle);
        let mut command = Command::new("wine");
        command
            .arg(program)
            .current_dir(self.workspace())
            .stdin(Stdio::null())
            .env_clear()
            .envs(env::vars().filter(|(name, _)| FOR_WINE.contains(&name.as_str())))
            .env("HOME", self.home())
            .env("LANG", "C.UTF-8");
        command
    }

    /// A [command](Self::command) with no arguments yet, which util-linux's `script` gives a
    /// terminal. Its input is the keyboard, which stays silent unless set, and its output the screen.
    pub fn at_a_terminal(&self, command: &Command) -> Command {
        let script = r#"exec script -qec "wine $(printf '%q ' "$@")" /dev/null"#;
        let variables = command.get_envs();
        let mut terminal = Command::new("bash");
        terminal
            .args(["-c", script, "terminal"])
            .args(command.get_args())
            .current_dir(self.workspace())
            .stdin(Stdio::piped())
            .env_clear()
            .envs(variables.filter_map(|(name, value)| Some((name, value?))))
            .env("SHELL", "/bin/bash");
        terminal
    }

    /// Makes a folder a drive of its own too, as `subst` does, until the result is dropped.
    pub fn subst(&self, folder: impl AsRef<Path>) -> Letter {
        let folder = self.workspace().join(folder);
        let drive = self.drive.letter_for(&folder).expect("a letter is free");
        let target = self.windows_path(folder);
        self.edit(|machine| machine.subst = Some((drive.letter, target)));
        drive
    }

    /// Runs `penfold.exe` to its end.
    #[track_caller]
    pub fn penfold(&self, arguments: &[impl AsRef<OsStr>]) -> Output {
        self.run(self.command("penfold").args(arguments))
    }

    /// Runs `penfold setup`, if the backend needs it.
    #[track_caller]
    pub fn set_up_for(&self, backend: &str) {
        if backend == "windows-elevated" {
            self.penfold(&["setup"]).success();
            self.wait_until_idle();
        }
    }

    /// Waits until every process of this machine has ended, those in the background too.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        let deadline = Instant::now() + PATIENCE;
        while self.server.is_busy() {
            assert!(Instant::now() < deadline, "a process is still running");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Runs a [command](Self::command) to its end, and asserts that it misused no call.
    #[track_caller]
    pub fn run(&self, command: &mut Command) -> Output {
        let first_call = self.server.state().record.calls.len();
        self.edit(|machine| (machine.listings, machine.processes.exit_code) = (0, None));
        let mut started = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("wine starts");
        // Its input stays open.
        let _stdin = started.stdin.take();
        let ended = started.wait_with_output().expect("its output can be read");
        self.edit(Machine::settle);
        self.assert_no_misuse();
        let state = self.server.state();
        let low_byte = ended.status.code().map_or(u32::MAX, i32::cast_unsigned);
        Output {
            code: state.machine.processes.exit_code.unwrap_or(low_byte),
            stdout: String::from_utf8_lossy(&ended.stdout).into(),
            stderr: String::from_utf8_lossy(&ended.stderr).into(),
            calls: state.record.calls[first_call..].to_vec(),
            listed_folders: state.machine.listings,
        }
    }

    /// Takes the complaints about calls that broke a documented rule, so that they fail no test.
    pub fn take_misuses(&self) -> Vec<String> {
        std::mem::take(&mut self.server.state().record.misuses)
    }

    #[track_caller]
    fn assert_no_misuse(&self) {
        let misuses = self.take_misuses();
        assert!(misuses.is_empty(), "misused calls: {misuses:#?}");
    }

    /// Every recorded call so far.
    pub fn calls(&self) -> Vec<Call> {
        self.server.state().record.calls.clone()
    }

    /// The same, and starts the record anew.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.server.state().record.calls)
    }

    /// Makes a recorded call go wrong, in whichever process. The next one is number zero.
    pub fn at_call(&self, number: usize, fault: Fault) {
        let record = &mut self.server.state().record;
        record.faults_at.push((record.calls.len() + number, fault));
    }

    /// Makes every call of a function go wrong.
    pub fn on_call(&self, name: &str, fault: Fault) {
        let record = &mut self.server.state().record;
        record.faults_on.push((name.into(), fault));
    }

    /// Lets every call work again.
    pub fn clear_faults(&self) {
        let record = &mut self.server.state().record;
        record.faults_at.clear();
        record.faults_on.clear();
    }

    /// Reads or changes the machine.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        change(&mut self.server.state().machine)
    }

    /// Sets a variable of the shell that programs are started from.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.edit(|machine| (machine.processes.variables).insert(name.into(), value.into()));
    }

    /// Chooses whose shell programs are started from.
    pub fn sign_in(&self, who: Who) {
        self.edit(|machine| machine.processes.shell = who);
    }

    /// Chooses who answers a UAC prompt. With `None`, it is declined.
    pub fn answer_uac(&self, who: Option<Who>) {
        self.edit(|machine| machine.processes.consent = who);
    }

    /// Every process that `CreateProcessAsUserW` has started.
    pub fn launches(&self) -> Vec<Launch> {
        self.edit(|machine| machine.processes.launches.clone())
    }

    /// The token of the latest [launch](Self::launches).
    #[track_caller]
    pub fn last_token(&self) -> Token {
        self.launches().pop().expect("a command has run").token
    }

    /// The user's token outside any sandbox.
    pub fn user_token(&self) -> Token {
        stock::user_token()
    }

    /// The descriptor of a file or folder.
    #[track_caller]
    pub fn descriptor(&self, path: impl AsRef<Path>) -> Descriptor {
        let path = self.existing(path);
        self.edit(|machine| machine.files.descriptor(&path))
    }

    /// Sets a descriptor as Explorer does, for all below it too. Without `O:` the owner stays.
    #[track_caller]
    pub fn set_descriptor(&self, path: impl AsRef<Path>, sddl: &str) {
        let path = self.existing(path);
        let mut new = Descriptor::of(sddl);
        let old = self.descriptor(&path);
        (new.owner, new.group) = (new.owner.or(old.owner), new.group.or(old.group));
        self.edit(|machine| machine.files.set_and_propagate(&path, new));
    }

    /// Whether, in the model, a token has any way to do something to a path that exists.
    #[track_caller]
    pub fn allows(&self, token: &Token, operation: Operation, path: impl AsRef<Path>) -> bool {
        let path = self.existing(path);
        self.edit(|machine| (machine.files).with_entry(&path, |it| it.allows(token, operation)))
    }

    /// Whether, in the model, an ordinary program with this token succeeds in it.
    #[track_caller]
    pub fn works(&self, token: &Token, operation: Operation, path: impl AsRef<Path>) -> bool {
        let path = self.existing(path);
        self.edit(|machine| (machine.files).with_entry(&path, |it| it.works(token, operation)))
    }

    /// Whether the filters let a token connect to `ADDRESS:PORT`. No packet is sent.
    #[track_caller]
    pub fn allows_connect(&self, token: &Token, remote: &str) -> bool {
        let flow = Flow::connect(token, remote.parse().expect("an address and a port"));
        self.edit(|machine| machine.firewall.permits(&flow))
    }

    /// The machine's lasting state.
    pub fn snapshot(&self) -> Snapshot {
        self.edit(Machine::snapshot)
    }

    #[track_caller]
    fn existing(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.workspace().join(path);
        assert!(path.symlink_metadata().is_ok(), "{path:?} does not exist");
        path.components().collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.assert_no_misuse();
        }
    }
}
