//! The Windows executables, built once for each test program.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use memchr::memmem;
use serde_json::Value;
use tempfile::NamedTempFile;

/// Every Rust program imports this DLL, for one call that the fakes also export.
const REPLACED_IMPORT: &[u8; 20] = b"bcryptprimitives.dll";
const FAKES: &[u8; 20] = b"penfold_rig_fake.dll";

/// Which features the programs are built with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// None, as users get them.
    Shipped,
    /// The test-only feature that skips the proof before a first command.
    SkipProof,
}

/// One executable.
pub struct Program {
    /// The file's name.
    pub name: String,
    /// Its contents, without symbols.
    pub image: Vec<u8>,
}

impl Build {
    /// Penfold's three executables, and the behaviour suite's probe.
    pub fn programs(self) -> &'static [Program] {
        static BUILT: [OnceLock<Vec<Program>>; 2] = [const { OnceLock::new() }; 2];
        BUILT[self as usize].get_or_init(|| {
            let features: &[&str] = match self {
                Self::Shipped => &[],
                Self::SkipProof => &["--features", "penfold/skip-proof"],
            };
            let programs = ["penfold", "penfold-provision", "penfold-runner", "probe"];
            let programs = programs.map(|name| ["--bin", name]).concat();
            Program::build(&[&["build", "--workspace"], &programs[..], features].concat())
        })
    }
}

impl Program {
    /// Runs cargo for Windows, and reads the executables that it names.
    pub fn build(arguments: &[&str]) -> Vec<Self> {
        // Builds with other features write to the same files.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let built = Command::new(env!("CARGO"))
            .args(arguments)
            .args(["--quiet", "--target", "x86_64-pc-windows-gnu"])
            .arg("--message-format=json-render-diagnostics")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stderr(Stdio::inherit())
            .output()
            .expect("cargo starts");
        assert!(built.status.success(), "the Windows programs do not build");
        let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
        let read = |message: Value| Self::read(Path::new(message["executable"].as_str()?));
        messages.flatten().filter_map(read).collect()
    }

    /// Symbols are most of a debug build, which every test copies.
    fn read(path: &Path) -> Option<Self> {
        let copy = NamedTempFile::new().expect("the temp folder is writable");
        let mut strip = Command::new("x86_64-w64-mingw32-strip");
        let stripped = strip.arg("-o").args([copy.path(), path]).status();
        assert!(stripped.expect("MinGW is installed").success());
        Some(Self {
            name: path.file_name()?.to_str()?.to_owned(),
            image: fs::read(copy).expect("the copy can be read"),
        })
    }

    /// The contents with one import renamed, which is all that loads the fakes.
    pub fn with_fakes(&self) -> Vec<u8> {
        let mut image = self.image.clone();
        for at in memmem::find_iter(&self.image, REPLACED_IMPORT) {
            image[at..at + FAKES.len()].copy_from_slice(FAKES);
        }
        assert!(image != self.image, "{} lacks the import", self.name);
        image
    }
}
