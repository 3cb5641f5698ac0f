//! Folders with an ACL of their own, as Python's `mkdtemp` makes them, under the elevated backend.

use std::fs;
use std::path::{Path, PathBuf};

use penfold_model::Operation::{self, ChangeAcl, Create, Delete, Read, Write};
use penfold_model::trial::{PRIVATE, RunOptions, Sandbox};
use penfold_model::{Descriptor, Effect, Kind, Token, Volume, stock};
use penfold_windows::plan::elevated::ChangedPaths;
use penfold_windows::plan::{Ace, rights};

use crate::machine::{Machine, Tier};

fn run_with(machine: &mut Machine, flags: fn(&mut RunOptions)) -> Token {
    let mut options = machine.options();
    flags(&mut options);
    machine.confine(&options).unwrap().token
}

fn temp(machine: &Machine) -> PathBuf {
    Volume::children(&machine.path("~/AppData/Local/penfold/ws"))[0].join("tmp")
}

/// Makes a private folder with a file in it, as a command with this token would.
#[track_caller]
fn mkdtemp(machine: &mut Machine, token: &Token, folder: &Path) {
    machine.with_volume(|volume| {
        let above = folder.parent().unwrap();
        assert!(volume.with_entry(above, |it| it.works(token, Create)));
        assert!(
            volume
                .descriptor(above)
                .accepts_own_dacl(Kind::Folder, token)
        );
        fs::create_dir(folder).unwrap();
        volume.note_creation(folder, token, Some(&Descriptor::of(PRIVATE)));
        assert!(volume.with_entry(folder, |it| it.works(token, Create)));
        fs::write(folder.join("file"), "").unwrap();
        volume.note_creation(&folder.join("file"), token, None);
    });
}

fn can(machine: &mut Machine, token: &Token, path: &Path) -> [bool; 3] {
    let works = |operation: Operation| {
        machine.with_volume(|volume| volume.with_entry(path, |it| it.works(token, operation)))
    };
    [Read, Write, Delete].map(works)
}

#[test]
fn one_is_its_makers_alone_until_the_run_ends_and_then_like_any_other() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let reader = run_with(&mut machine, |it| it.read_only = true);
    let online = run_with(&mut machine, |it| it.net = true);
    let (maker, user) = (machine.run(), stock::user_token());
    let folders = [machine.path(".pytest_cache"), temp(&machine).join("pytest")];
    for folder in &folders {
        let file = folder.join("file");
        mkdtemp(&mut machine, &maker, folder);
        assert_eq!(can(&mut machine, &maker, &file), [true; 3]);
        assert_eq!(can(&mut machine, &reader, &file), [true; 3]);
        assert_eq!(can(&mut machine, &online, &file), [false; 3]);
        assert_eq!(can(&mut machine, &user, &file), [false; 3]);
        machine.settle(std::slice::from_ref(folder));
        for token in [&maker, &online, &user] {
            assert_eq!(can(&mut machine, token, &file), [true; 3]);
        }
    }
    let file = folders[0].join("file");
    assert_eq!(can(&mut machine, &reader, &file), [true, false, false]);
}

#[test]
fn a_file_that_is_moved_in_from_temp_is_closed_to_read_only_runs() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let reader = run_with(&mut machine, |it| it.read_only = true);
    let (maker, temp) = (machine.run(), temp(&machine));
    mkdtemp(&mut machine, &maker, &temp.join("build"));
    fs::write(temp.join("plain"), "").unwrap();
    machine.with_volume(|volume| volume.note_creation(&temp.join("plain"), &maker, None));
    for (from, name) in [("build/file", "src/wheel"), ("plain", "src/plain")] {
        let to = machine.path(name);
        fs::rename(temp.join(from), &to).unwrap();
        assert!(machine.allows(&reader, Write, name));
        machine.settle(std::slice::from_ref(&to));
        assert!(!machine.allows(&reader, Write, name));
        assert_eq!(can(&mut machine, &maker, &to), [true; 3]);
        assert_eq!(can(&mut machine, &stock::user_token(), &to), [true; 3]);
    }
}

#[test]
fn one_that_is_made_under_git_write_is_protected_once_the_run_has_ended() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let plain = machine.run();
    let maker = run_with(&mut machine, |it| it.git_write = true);
    let folder = machine.path(".git/private");
    mkdtemp(&mut machine, &maker, &folder);
    assert!(machine.allows(&plain, Write, ".git/private/file"));
    machine.settle(&[folder]);
    assert!(!machine.allows(&plain, Write, ".git/private/file"));
    assert!(machine.allows(&maker, Write, ".git/private/file"));
}

#[test]
fn only_an_elevated_run_with_the_root_can_change_a_folders_acl() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let reader = run_with(&mut machine, |it| it.read_only = true);
    let writer = run_with(&mut machine, |it| it.git_write = true);
    machine.backend = Tier::Unelevated;
    let unelevated = machine.run();
    let changes = [&writer, &reader, &unelevated].map(|it| machine.allows(it, ChangeAcl, "src"));
    assert_eq!(changes, [true, false, false]);
    for path in ["", "src/main.rs", ".git", ".git/hooks", "~/Documents"] {
        assert!(!machine.allows(&writer, ChangeAcl, path), "{path}");
    }
}

#[test]
fn a_root_that_an_earlier_release_has_marked_gains_the_right_and_is_still_undone() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let before = machine.with_volume(Volume::list);
    let accepts_one = |machine: &mut Machine| {
        let (token, folder) = (machine.run(), machine.path("src"));
        machine.with_volume(|it| {
            it.descriptor(&folder)
                .accepts_own_dacl(Kind::Folder, &token)
        })
    };
    machine.mutation = |plan| {
        let is_later = |ace: &Ace| ace.mask == rights::WRITE_DAC && !ace.has(Ace::OBJECT_INHERIT);
        (plan.edits.iter_mut()).for_each(|edit| edit.aces.retain(|ace| !is_later(ace)));
    };
    assert!(!accepts_one(&mut machine));
    machine.mutation = |_| {};
    assert!(accepts_one(&mut machine));
    machine.undo();
    let after = machine.with_volume(Volume::list);
    assert!(before.iter().all(|(path, old)| after[path] == *old));
}

#[test]
fn a_guard_that_a_command_takes_off_a_folder_is_put_back_when_its_run_ends() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let plain = machine.run();
    let committing = run_with(&mut machine, |it| it.git_write = true);
    assert!(machine.allows(&committing, ChangeAcl, ".git/refs"));
    let refs = machine.path(".git/refs");
    machine.with_volume(|volume| {
        let mut opened = volume.descriptor(&refs);
        (opened.dacl.as_mut().unwrap()).retain(|ace| ace.effect == Effect::Allow);
        volume.set(&refs, opened);
    });
    assert!(machine.allows(&plain, Create, ".git/refs"));
    machine.settle(&[refs]);
    assert!(!machine.allows(&plain, Create, ".git/refs"));
    assert!(machine.allows(&committing, Create, ".git/refs"));
}

/// The entry may be the user's own. `write` admits folders that are open to Everyone.
#[test]
fn a_folder_of_the_users_that_is_opened_to_everyone_stays_open_and_is_reported() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let reader = run_with(&mut machine, |it| it.read_only = true);
    machine.run();
    let (root, mut arrivals) = (machine.path(""), ChangedPaths::default());
    arrivals.add(Path::new("SRC"));
    assert_eq!(machine.disk.settle(&root, &arrivals), Default::default());
    machine.share("src", "(A;OICI;0x1301bf;;;WD)");
    let before = machine.with_volume(Volume::list);
    let settled = machine.disk.settle(&root, &arrivals);
    assert_eq!(settled.open, [machine.path("src")]);
    assert!(machine.allows(&reader, Create, "src"));
    assert_eq!(machine.with_volume(Volume::list), before);
}

#[test]
fn settling_follows_no_link_and_leaves_a_hard_link_to_the_caches_alone() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let (maker, temp) = (machine.run(), temp(&machine));
    mkdtemp(&mut machine, &maker, &temp.join("private"));
    fs::write(temp.join("cached"), "").unwrap();
    machine.with_volume(|volume| volume.note_creation(&temp.join("cached"), &maker, None));
    std::os::unix::fs::symlink(&temp, machine.path("link")).unwrap();
    fs::hard_link(temp.join("cached"), machine.path("src/installed")).unwrap();
    let before = machine.with_volume(Volume::list);
    let mut arrivals = ChangedPaths::default();
    arrivals.add(Path::new("link/private"));
    for arrivals in [arrivals, ChangedPaths::everything()] {
        let settled = machine.disk.settle(&machine.path(""), &arrivals);
        assert_eq!(settled, Default::default());
        assert_eq!(machine.with_volume(Volume::list), before);
    }
}
