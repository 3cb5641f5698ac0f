//! Steps on files and folders.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::{Reply, parse, silent, uninterrupted};

const TEXT: &str = "from the probe";

pub fn take(step: &[&str]) -> Option<Reply> {
    Some(match *step {
        ["read", path] => fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into()),
        ["list", path] => list(path),
        ["write", path] => silent(write(path, TEXT)),
        ["write", path, text] => silent(write(path, text)),
        ["append", path] => silent(append(path)),
        ["truncate", path] => silent(File::options().write(true).truncate(true).open(path)),
        ["mkdir", path] => silent(fs::create_dir(path)),
        ["remove", path] => silent(remove(path)),
        ["rename", from, to] => silent(fs::rename(from, to)),
        ["copy", from, to] => silent(uninterrupted(|| fs::copy(from, to))),
        ["hard-link", target, name] => silent(fs::hard_link(target, name)),
        ["set-time", path] => silent(set_time(path)),
        ["set-read-only", path] => silent(set_read_only(path)),
        ["churn", folder, rounds] => silent(churn(Path::new(folder), parse(rounds))),
        _ => return None,
    })
}

fn list(path: &str) -> Reply {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names.join(" "))
}

/// Makes the folders that lead to the file, as a tool would.
fn write(path: &str, text: &str) -> io::Result<()> {
    match Path::new(path).parent() {
        Some(folder) if !folder.exists() => fs::create_dir_all(folder)?,
        _ => {}
    }
    fs::write(path, text)
}

fn append(path: &str) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(TEXT.as_bytes())
}

fn remove(path: &str) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    }
}

/// Windows wants a handle that may write; Linux lets the owner use any.
fn set_time(path: &str) -> io::Result<()> {
    let file = File::options().read(true).write(cfg!(windows)).open(path)?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))
}

fn set_read_only(path: &str) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions)
}

/// Each kind of change that a build makes, many times over.
fn churn(folder: &Path, rounds: u32) -> io::Result<()> {
    let (first, second) = (folder.join("first"), folder.join("second"));
    for _ in 0..rounds {
        fs::create_dir(folder)?;
        File::create_new(&first)?;
        fs::rename(&first, &second)?;
        fs::remove_file(&second)?;
        fs::remove_dir(folder)?;
    }
    Ok(())
}
