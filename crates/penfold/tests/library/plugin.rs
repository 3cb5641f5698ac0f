//! The library inside a shared object, `examples/plugin.rs`, which Python loads with dlopen(3).

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::fixture::text;
use crate::runner::{apply, isolated};

const PYTHON: &str = "/usr/bin/python3";

fn built() -> PathBuf {
    let tests = env::current_exe().unwrap();
    tests.with_file_name("../examples/libplugin.so")
}

/// `cargo test` builds the examples, unless it is given one target.
pub fn can_run() -> bool {
    built().exists() && Path::new(PYTHON).exists()
}

/// Puts the plugin at `path`, and runs Python code that has its function as `run`.
fn host(path: &str, code: &str) -> Command {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::copy(built(), path).unwrap();
    let load = "import ctypes, os, shutil, signal, sys; signal.alarm(120); path = sys.argv[1]";
    let code = format!("{load}\nrun = ctypes.CDLL(path).run_confined\n{code}");
    let mut python = Command::new(PYTHON);
    python.args(["-c", &code, path]);
    python
}

fn streams(host: &mut Command) -> (String, String) {
    let output = host.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (text(&output.stdout), text(&output.stderr))
}

#[apply(isolated)]
fn it_confines_from_any_folder_after_the_host_has_moved() {
    fs::create_dir("sub").unwrap();
    let code = "os.chdir('sub'); print(run(b'touch made ../../outside/file'))";
    let (status, errors) = streams(&mut host("../outside/a b:c/libplugin.so", code));
    assert_eq!(status, "1\n", "{errors}");
    assert!(Path::new("sub/made").exists() && !Path::new("../outside/file").exists());
}

#[apply(isolated)]
fn one_that_cannot_be_loaded_again_is_an_error() {
    let replace = "shutil.copy(path, 'next'); os.rename('next', path)";
    for (name, change, cause) in [
        ("removed.so", "os.remove(path)", "restart the program"),
        ("replaced.so", replace, "restart the program"),
        ("a b.so", "", "no space"),
    ] {
        let code = format!("{change}\nprint(run(b'touch made'))");
        let (status, errors) = streams(&mut host(&format!("../outside/{name}"), &code));
        assert_eq!(status, "125\n");
        assert!(errors.contains(name) && errors.contains(cause), "{errors}");
        assert!(!Path::new("made").exists());
    }
}

/// The plugin needs that library and the shell does not. The planted one is only text, so a copy of
/// the host that tried to load it would fail to start.
#[apply(isolated)]
fn the_next_run_loads_no_library_that_a_command_planted() {
    fs::create_dir("lib").unwrap();
    let folder = fs::canonicalize("lib").unwrap();
    let code = "print(run(b'echo text | tee libgcc_s.so.1 > lib/libgcc_s.so.1'), run(b'exit 7'))";
    let code = format!("del os.environ['LD_LIBRARY_PATH']\n{code}");
    let late = format!("os.environ['LD_LIBRARY_PATH'] = {folder:?}; print(run(b'exit 8'))");
    let mut python = host("../outside/libplugin.so", &format!("{code}\n{late}"));
    python.env("LD_LIBRARY_PATH", format!("{}::lib", folder.display()));
    let (statuses, errors) = streams(&mut python);
    assert_eq!(statuses, "0 7\n8\n", "{errors}");
}
