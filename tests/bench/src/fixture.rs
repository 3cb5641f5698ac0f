//! A scratch home and workspace, and the commands that run in them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::Result;
use tempfile::TempDir;

use crate::{Bench, race};

/// The home of someone who works in many languages, with every cache and the common credential stores.
const FULL_HOME: &str = ".ssh/id_ed25519 .gnupg/pubring.kbx .aws/credentials .config/gh/hosts.yml \
    .docker/config.json .kube/config .netrc .npmrc .mozilla/firefox/profiles.ini \
    .claude/.credentials.json .claude/projects/other/session.jsonl .codex/auth.json \
    .cargo/credentials.toml .bash_history ../neighbour/.git/HEAD ../neighbour/.env \
    .cargo/registry/entry .npm/_cacache/content-v2/entry .cache/pip/entry .cache/uv/entry \
    .cache/go-build/entry go/pkg/mod/entry .m2/repository/entry .gradle/caches/entry \
    .local/share/pnpm/store/entry";

pub struct Fixture {
    folder: TempDir,
    penfold: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
}

impl Fixture {
    /// An empty workspace and a bare home.
    pub fn empty(bench: &Bench) -> Result<Self> {
        let folder = TempDir::with_prefix_in("penfold-bench-", bench.scratch.canonicalize()?)?;
        let [home, workspace] = ["home", "ws"].map(|name| folder.path().join(name));
        fs::create_dir(&home)?;
        fs::create_dir(&workspace)?;
        Ok(Self {
            folder,
            penfold: bench.penfold.clone(),
            home,
            workspace,
        })
    }

    /// A small repository and a bare home.
    pub fn repository(bench: &Bench) -> Result<Self> {
        let fixture = Self::empty(bench)?;
        for file in [
            "README.md",
            "src/main.rs",
            "tests/cli.rs",
            "docs/guide/start.md",
        ] {
            put(&fixture.workspace.join(file))?;
        }
        race::time(fixture.command("git").arg("init"))?;
        Ok(fixture)
    }

    /// The same with a full home, to whose caches an earlier run has added.
    pub fn lived_in(bench: &Bench) -> Result<Self> {
        let fixture = Self::repository(bench)?;
        for file in FULL_HOME.split_whitespace() {
            put(&fixture.home.join(file))?;
        }
        let added = fixture.home.join(".npm/_cacache/content-v2/added");
        race::time(fixture.penfold("run -- install -D /dev/null").arg(added))?;
        Ok(fixture)
    }

    /// Fills the workspace: each number is how many entries the next level down has.
    pub fn fill(&self, shape: &[usize], file_size: usize) -> Result<()> {
        for number in 0..shape.iter().product() {
            let (mut path, mut rest): (_, usize) = (self.workspace.clone(), number);
            for width in shape {
                path.push((rest % width).to_string());
                rest /= width;
            }
            put_bytes(&path, &vec![b'#'; file_size])?;
        }
        Ok(())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(locate(program.as_ref()).unwrap_or(program.as_ref().into()));
        command
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .env_clear();
        let path = env::var("PATH").unwrap_or_default();
        // No contender should spend its time searching for `true`.
        command
            .env("HOME", &self.home)
            .env("PATH", format!("/usr/bin:/bin:{path}"));
        command
    }

    /// `penfold` with arguments that hold no spaces.
    pub fn penfold(&self, arguments: &str) -> Command {
        self.with_words(&self.penfold, arguments)
    }

    pub fn with_words(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = self.command(program);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn bubblewrap(&self, program: &str) -> Command {
        as_bubblewrap(self.command("bwrap"), &self.workspace, program)
    }

    /// Everything that the fixture holds, penfold's state included.
    pub fn count_entries(&self) -> usize {
        count_below(self.folder.path())
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // An overlay leaves a folder that only penfold knows how to remove.
        let _ = race::time(&mut self.penfold("forget ."));
    }
}

/// Gives `bwrap` the arguments of a sandbox with one writable folder and no network.
pub fn as_bubblewrap(mut command: Command, workspace: &Path, program: &str) -> Command {
    command.args("--ro-bind / / --bind".split(' '));
    command.args([workspace, workspace]);
    command.args("--dev /dev --proc /proc --unshare-all".split(' '));
    command.args(program.split(' '));
    command
}

pub fn put(file: &Path) -> Result<()> {
    put_bytes(file, b"# made up\n")
}

fn put_bytes(file: &Path, contents: &[u8]) -> Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(file, contents)?)
}

fn count_below(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| 1 + count_below(&entry.path())).sum()
}

/// With a full path the standard library spawns every contender in the same, fastest way.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}
