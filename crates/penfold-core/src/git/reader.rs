//! The user's git as a reader of objects, indexes and reftables.
//!
//! It runs in an empty git folder of penfold's own, so it sees no config, hook, graft or replace
//! ref that a command could have written.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use gix_hash::{Kind, ObjectId};
use gix_object::bstr::{BString, ByteSlice};
use gix_object::tree::EntryMode;
use penfold_policy::{Policy, locate, paths, read_untrusted};
use tempfile::TempDir;

use super::version::Version;
use super::{config, files};

/// A FIFO among the objects would keep git waiting for ever.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const OUTPUT_LIMIT: u64 = 1 << 30;

pub struct Reader {
    program: PathBuf,
    scratch: TempDir,
    objects: PathBuf,
    pub hash: Kind,
}

/// The entries of an index by path. Of a path in conflict, a gitlink or else the last is kept.
pub type Index = BTreeMap<BString, IndexEntry>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IndexEntry {
    pub version: Version,
    /// Whether a sparse checkout leaves it out.
    pub is_skipped: bool,
    pub is_in_conflict: bool,
}

/// A running git, which ends when this is dropped or its time is up.
pub struct Running {
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
    watchdog: Option<(mpsc::Sender<()>, thread::JoinHandle<bool>)>,
}

impl Reader {
    /// Fails with `NotFound` if the only git on `PATH` is one that a command could have written.
    pub fn new(policy: &Policy, common: &Path) -> io::Result<Self> {
        let program = find_git(policy).ok_or(io::ErrorKind::NotFound)?;
        let settings = files::read(&common.join("config"));
        let format = config::value(&settings, "extensions", "objectformat");
        let is_sha256 = format.is_some_and(|format| format == "sha256");
        let reader = Self {
            program,
            scratch: TempDir::with_prefix_in("git-", policy.store.folder())?,
            objects: common.join("objects"),
            hash: if is_sha256 { Kind::Sha256 } else { Kind::Sha1 },
        };
        let scratch = reader.scratch.path();
        fs::create_dir(scratch.join("refs"))?;
        fs::write(scratch.join("HEAD"), "ref: refs/heads/none\n")?;
        reader.configure("")?;
        Ok(reader)
    }

    fn configure(&self, extensions: &str) -> io::Result<()> {
        let format = match self.hash {
            Kind::Sha256 => "objectformat = sha256\n",
            _ => "",
        };
        let text =
            format!("[core]\nrepositoryformatversion = 1\n[extensions]\n{format}{extensions}");
        fs::write(self.scratch.path().join("config"), text)
    }

    fn index(&self, git_dir: &Path) -> io::Result<Index> {
        let listing = self.on_index(git_dir, &["ls-files", "-z", "--stage", "-t"])?;
        let mut index = Index::new();
        for line in listing.split_str("\0").filter(|line| !line.is_empty()) {
            let (path, entry) = parse_index_line(line).ok_or(io::ErrorKind::InvalidData)?;
            let kept = index.entry(path.into()).or_insert(entry);
            if !kept.version.is_gitlink() {
                *kept = entry;
            }
        }
        Ok(index)
    }

    pub fn remove_from_index(&self, git_dir: &Path, path: &BString) -> io::Result<()> {
        let path = path.to_str().map_err(io::Error::other)?;
        let arguments = [
            "update-index",
            "--no-split-index",
            "--force-remove",
            "--",
            path,
        ];
        self.on_index(git_dir, &arguments).map(drop)
    }

    fn on_index(&self, git_dir: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
        let index = git_dir.join("index");
        if !index.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // Git looks for the larger part of a split index in its own folder.
        let is_shared = |path: &PathBuf| path.file_stem().is_some_and(|it| it == "sharedindex");
        copy_into(
            self.scratch.path(),
            files::entries(git_dir).filter(is_shared),
        )?;
        finish(self.command(arguments).env("GIT_INDEX_FILE", index))
    }

    /// The lines of `git show-ref` for the refs in a `reftable` folder.
    pub fn show_reftable(&self, tables: &Path) -> io::Result<Vec<u8>> {
        let copy = self.scratch.path().join("reftable");
        fs::create_dir(&copy)?;
        copy_into(&copy, files::entries(tables))?;
        self.configure("refstorage = reftable\n")?;
        finish(&mut self.command(&[
            "for-each-ref",
            "--include-root-refs",
            "--format=%(objectname)",
        ]))
    }

    pub fn start(&self, arguments: &[&str]) -> io::Result<Running> {
        Running::start(&mut self.command(arguments))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        let system = env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder));
        command.env_clear().envs(system);
        command.env("HOME", self.scratch.path());
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_DIR", self.scratch.path());
        command.env("GIT_OBJECT_DIRECTORY", &self.objects);
        command.current_dir(self.scratch.path()).args(arguments);
        command
    }
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.stderr(Stdio::null()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (done, is_done) = mpsc::channel();
        let watchdog = thread::Builder::new().spawn(move || {
            if is_done.recv_timeout(TIME_LIMIT).is_err() {
                // It may have ended by itself.
                let _ = child.kill();
            }
            child.wait().is_ok_and(|status| status.success())
        })?;
        Ok(Self {
            input,
            output: BufReader::new(output),
            watchdog: Some((done, watchdog)),
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((done, watchdog)) = self.watchdog.take() {
            drop(done);
            // Only the end of the process matters here.
            let _ = watchdog.join();
        }
    }
}

/// A git folder's index, which is empty if there is none, and a reader for its objects.
pub fn read_index(policy: &Policy, git_dir: &Path) -> io::Result<(Reader, Index)> {
    let reader = Reader::new(policy, &files::common_of(git_dir))?;
    let index = may_be_an_index(&git_dir.join("index")).then(|| reader.index(git_dir));
    Ok((reader, index.transpose()?.unwrap_or_default()))
}

/// No git reads a file that lacks the signature; see gitformat-index(5).
fn may_be_an_index(path: &Path) -> bool {
    let mut signature = [0; 4];
    let mut read = || fs::File::open(path)?.read(&mut signature);
    match path.is_file() {
        true => read().is_err() || signature == *b"DIRC",
        false => path.exists(),
    }
}

/// Runs git to its end, and returns its output.
fn finish(command: &mut Command) -> io::Result<Vec<u8>> {
    let mut running = Running::start(command)?;
    let mut bytes = Vec::new();
    let length = (&mut running.output)
        .take(OUTPUT_LIMIT)
        .read_to_end(&mut bytes)?;
    let watchdog = running.watchdog.take_if(|_| (length as u64) < OUTPUT_LIMIT);
    match watchdog.map(|(done, watchdog)| (done.send(()), watchdog.join())) {
        Some((_, Ok(true))) => Ok(bytes),
        _ => Err(io::Error::other("git cannot read it")),
    }
}

/// A line is a tag, a mode, an id and a stage, then a tab and the path; see git-ls-files(1).
fn parse_index_line(line: &[u8]) -> Option<(&[u8], IndexEntry)> {
    let (fields, path) = line.split_once_str("\t")?;
    let mut fields = fields.split_str(" ");
    let is_skipped = fields.next()? == b"S";
    let mode = u32::from_str_radix(fields.next()?.to_str().ok()?, 8).ok()?;
    let version = Version {
        // Git looks at no higher bits, whatever the index holds.
        kind: EntryMode::try_from(mode & 0o170_777).ok()?.kind(),
        id: ObjectId::from_hex(fields.next()?).ok()?,
    };
    Some((
        path,
        IndexEntry {
            version,
            is_skipped,
            is_in_conflict: fields.next()? != b"0",
        },
    ))
}

fn copy_into(folder: &Path, sources: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    let mut room = OUTPUT_LIMIT;
    for source in sources {
        let bytes = read_untrusted(&source, OUTPUT_LIMIT >> 20)?;
        room = (room.checked_sub(bytes.len() as u64)).ok_or(io::ErrorKind::FileTooLarge)?;
        fs::write(folder.join(source.file_name().unwrap_or_default()), bytes)?;
    }
    Ok(())
}

fn find_git(policy: &Policy) -> Option<PathBuf> {
    let path = policy.environment.get("PATH").unwrap_or_default();
    let folders = env::split_paths(path).chain([PathBuf::from("/usr/bin")]);
    let name = format!("git{}", env::consts::EXE_SUFFIX);
    let is_open =
        |path: &PathBuf| policy.is_below_a_root(path) || paths::contains(&policy.workspace, path);
    let programs = folders.map(|folder| folder.join(&name));
    let found = programs.filter(|path| path.is_absolute() && path.is_file());
    let mut found = found.filter_map(|path| locate(&path).ok());
    let trusted = found.find(|git| !is_open(&git.path) && !git.links.iter().any(is_open));
    trusted.map(|git| git.path)
}
