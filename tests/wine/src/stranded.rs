//! Ending a process whose parent was killed while starting it.
//!
//! Wine leaves such a one suspended, or waiting for an answer from a server that has forgotten it,
//! and it keeps its parent's output open for ever. So the fakes give each new process a file with
//! a name of its own, and say when the start is over.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

/// Kills whatever holds the marker, which only the child of that one start has inherited.
pub fn end(marker: &str) {
    let target = format!("/memfd:{marker} (deleted)");
    let holds_it = |process: &Path| {
        let mut files = fs::read_dir(process.join("fd"))
            .into_iter()
            .flatten()
            .flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|to| to == Path::new(&target)))
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in processes.filter(|process| holds_it(&process.path())) {
        let id = process.file_name().to_str().and_then(|id| id.parse().ok());
        let _already_gone = id
            .and_then(Pid::from_raw)
            .map(|id| kill_process(id, Signal::KILL));
    }
}
