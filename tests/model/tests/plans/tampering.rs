//! A command does its worst to the ACLs of its roots. Once they are settled, every other run must
//! have the guarantees that it states.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use penfold_model::Operation::{self, ChangeAcl, Create, Delete, Write};
use penfold_model::trial::{self, Confinement, Property, RunOptions, Sandbox};
use penfold_model::{Ace, Descriptor, Kind, Sid, Token, Volume, flags, stock};
use penfold_windows::plan::elevated::{ChangedPaths, WriteScope};

use crate::machine::{GROUP, Machine, OFFLINE, Tier};
use crate::translate::their_sid;

const MASKS: [u32; 6] = [0x1f_01ff, 0x13_01bf, 0x6, 0x40, 0x4_0000, 0x1_0000];

fn project() -> Machine {
    let machine = Machine::with_project(Tier::Elevated);
    machine.fill(&[
        ".git/refs/heads/main",
        "lib/vendor/deep/a",
        "lib/b",
        "src/c/d",
    ]);
    machine
}

/// Runs that may write less than one with `--git-write` alone.
fn stricter(machine: &Machine) -> [RunOptions; 3] {
    let plain = machine.options();
    [
        RunOptions {
            protect: vec![machine.path("lib/vendor")],
            ..plain.clone()
        },
        RunOptions {
            read_only: true,
            ..plain.clone()
        },
        plain,
    ]
}

fn committing(machine: &Machine) -> RunOptions {
    RunOptions {
        git_write: true,
        ..machine.options()
    }
}

/// Drops, reorders, reflags and forges entries. The user keeps theirs, or the folder could not be
/// looked at, which is reported and has a test of its own.
fn spoil(descriptor: &mut Descriptor, sids: &[Sid], random: &mut Rng) {
    let mut aces = descriptor.aces().to_vec();
    aces.retain(|ace| ace.sid == stock::ANN || random.u8(..4) != 0);
    for _ in 0..random.u8(..3) {
        let sid = *random.choice(sids).unwrap();
        let forged = Ace::allow(sid, random.choice(MASKS).unwrap());
        let flags = random.u8(..32);
        aces.insert(0, Ace { flags, ..forged });
    }
    if random.bool() {
        random.shuffle(&mut aces);
    }
    if let Some(ace) = aces
        .iter_mut()
        .find(|ace| ace.sid != stock::ANN && random.bool())
    {
        ace.flags ^= random
            .choice([flags::INHERITED, flags::INHERIT_ONLY, 3])
            .unwrap();
    }
    descriptor.dacl = Some(aces);
    descriptor.protected = random.u8(..4) == 0;
    if random.u8(..4) == 0 {
        descriptor.unmark_inherited();
        descriptor.auto_inherited = false;
    }
}

/// Does only what the token may, and returns the names that a watch would have seen.
fn tamper(volume: &mut Volume, root: &Path, token: &Token, random: &mut Rng) -> ChangedPaths {
    let this_organization = "S-1-5-15".parse().unwrap();
    let common = [GROUP, Sid::OWNER_RIGHTS, Sid::USERS, this_organization];
    let sids = [token.restricting_sids(), &common].concat();
    let mut seen: Vec<PathBuf> = Vec::new();
    for step in 0..40 {
        let mut all: Vec<_> = volume.list().into_keys().collect();
        all.retain(|path| path.starts_with(root));
        let path = random.choice(&all).unwrap();
        let folder = random.choice(&all).unwrap();
        let new = folder.join(format!("new{step}"));
        let mut may = |path, to: Operation| volume.with_entry(path, |it| it.allows(token, to));
        let may_add = folder.is_dir() && may(folder, Create);
        match random.u8(..4) {
            0 if may_add && may(path, Delete) && !folder.starts_with(path) => {
                fs::rename(path, &new).unwrap();
                seen.push(new);
            }
            1 if may_add => {
                match random.choice([Kind::File, Kind::Folder]).unwrap() {
                    Kind::File => fs::write(&new, "").unwrap(),
                    Kind::Folder => fs::create_dir(&new).unwrap(),
                }
                volume.note_creation(&new, token, None);
                seen.push(new);
            }
            _ if may(path, ChangeAcl) => {
                let mut descriptor = volume.descriptor(path);
                spoil(&mut descriptor, &sids, random);
                volume.set(path, descriptor);
                seen.push(path.clone());
            }
            _ => {}
        }
    }
    let mut arrivals = ChangedPaths::default();
    (seen.iter()).for_each(|path| arrivals.add(path.strip_prefix(root).unwrap()));
    arrivals
}

fn breaches(machine: &mut Machine, runs: &[Confinement]) -> Vec<trial::Breach> {
    let listing = machine.with_volume(Volume::list);
    let found = runs.iter().flat_map(|run| run.judge_again(&listing));
    let is_a_guarantee = |it: &trial::Breach| it.property != Property::KeepAcls;
    found.filter(is_a_guarantee).collect()
}

fn confine_all(machine: &mut Machine) -> Vec<Confinement> {
    let all = stricter(machine);
    all.iter().filter_map(|it| machine.confine(it)).collect()
}

#[test]
fn settling_undoes_whatever_a_command_can_do_to_open_its_roots() {
    let (mut broken, seeds) = (0, trial::seeds(16));
    for seed in seeds.clone() {
        let (mut machine, random) = (project(), &mut Rng::with_seed(seed));
        // The guards are up already, or are first raised after the command has ended.
        let earlier = (seed % 4 != 0).then(|| confine_all(&mut machine));
        let (root, token) = (machine.path(""), machine.confine(&committing(&machine)));
        let token = token.unwrap().token;
        let watched = machine.with_volume(|volume| tamper(volume, &root, &token, random));
        broken += usize::from(!breaches(&mut machine, &earlier.unwrap_or_default()).is_empty());

        // Its own launcher has watched. After a kill, the next run has not.
        let arrivals = random
            .choice([watched, ChangedPaths::everything()])
            .unwrap();
        let settled = machine.disk.settle(&root, &arrivals);
        let later = confine_all(&mut machine);
        let mut left = breaches(&mut machine, &later);
        left.retain(|it| !settled.closed.iter().any(|up| it.path.starts_with(up)));
        assert!(left.is_empty(), "seed {seed}: {:#?}", left.first());
    }
    assert!(broken > seeds.count() / 2, "the commands did no harm");
}

#[test]
fn a_folder_that_a_command_has_closed_to_commands_does_not_keep_the_guard_from_its_contents() {
    let moved = ".git/refs/heads/moved";
    // In the second, the user can look into the folder but cannot change its ACL.
    for (users_rights, has_null_dacl) in
        [("0x1f01ff", false), ("0x1200a9", false), ("0x1f01ff", true)]
    {
        let mut machine = project();
        let plain = machine.run();
        fs::rename(machine.path("lib/b"), machine.path(moved)).unwrap();
        let (refs, heads) = (machine.path(".git/refs"), machine.path(".git/refs/heads"));
        let closed = format!(
            "O:{0}D:P(A;OICI;{users_rights};;;{0})(A;;0x20000;;;{1})",
            stock::ANN,
            Sid::OWNER_RIGHTS
        );
        machine.with_volume(|volume| {
            volume.set(&refs, Descriptor::of(&closed));
            if has_null_dacl {
                let old = volume.descriptor(&heads);
                volume.set(&heads, Descriptor { dacl: None, ..old });
            }
        });
        assert!(machine.allows(&plain, Write, moved));

        let settled = (machine.disk).settle(&machine.path(""), &ChangedPaths::everything());
        assert_eq!(settled.closed, Vec::<PathBuf>::new());
        assert!(!machine.allows(&plain, Write, moved), "{closed}");
        assert!(
            !machine.allows(&plain, Create, ".git/refs/heads"),
            "{closed}"
        );
    }
}

#[test]
fn a_folders_own_guard_goes_back_ahead_of_a_grant_to_everyone() {
    let mut machine = project();
    let vendored = confine_all(&mut machine).remove(0).token;
    let path = machine.path("lib/vendor");
    machine.with_volume(|volume| {
        let mut descriptor = volume.descriptor(&path);
        let mut aces = descriptor.aces().to_vec();
        // No root's grant is left to show that commands had a hand in it.
        aces.retain(|ace| ace.sid == stock::ANN || their_sid(ace.sid).is_guard());
        aces.insert(0, Ace::allow(Sid::EVERYONE, 0x1_0000));
        descriptor.dacl = Some(aces);
        descriptor.protected = true;
        volume.set(&path, descriptor);
    });
    assert!(machine.allows(&vendored, Delete, "lib/vendor"));
    (machine.disk).settle(&machine.path(""), &ChangedPaths::everything());
    assert!(!machine.allows(&vendored, Delete, "lib/vendor"));
}

#[test]
fn settling_changes_nothing_where_no_command_has() {
    let mut machine = project();
    confine_all(&mut machine);
    machine.confine(&RunOptions {
        workspace: machine.path("lib"),
        hide: vec![machine.path("lib/vendor/deep")],
        ..RunOptions::default()
    });
    let before = machine.with_volume(Volume::list);
    (machine.disk).settle(&machine.path(""), &ChangedPaths::everything());
    assert_eq!(machine.with_volume(Volume::list), before);
}

#[test]
fn a_run_undermines_another_exactly_if_it_can_add_to_what_the_other_protects() {
    let mut machine = project();
    let [vendored, read_only, plain] = stricter(&machine);
    let inside = |path| RunOptions {
        workspace: machine.path(path),
        ..RunOptions::default()
    };
    let (deep, elsewhere) = (inside("lib/vendor/deep"), inside("~/Documents"));
    let all = [
        committing(&machine),
        vendored,
        read_only,
        plain,
        deep,
        elsewhere,
    ];
    let runs = all.map(|options| {
        let token = machine.confine(&options).unwrap().token;
        let (plan, policy) = machine.planned.take().unwrap();
        (token, WriteScope::new(&policy, plan.account), policy)
    });
    let listing = machine.with_volume(Volume::list);
    for (one, (token, reach, _)) in runs.iter().enumerate() {
        for (other, (_, others_reach, policy)) in runs.iter().enumerate() {
            let is_protected = |path: &&PathBuf| {
                policy.is_below_a_root(path) && policy.access(path) != penfold_policy::Access::Write
            };
            let writes = listing.keys().filter(is_protected).any(|path| {
                machine.with_volume(|it| it.with_entry(path, |it| it.allows(token, Create)))
            });
            assert_eq!(reach.undermines(others_reach), writes, "{one} and {other}");
        }
    }
}

#[test]
fn a_change_is_found_under_any_name_that_windows_may_report() {
    let reports = [
        ("LIB/ÄRGERLICH", ""),
        ("lib/RGERLI~1", "lib"),
        ("lib/ärgerlich", "lib/Ärgerlich"),
    ];
    for (came, went) in reports {
        let mut machine = project();
        machine.fill(&["lib/ärgerlich/"]);
        let reader = confine_all(&mut machine).remove(1).token;
        machine.share("lib/ärgerlich", &format!("(A;;0x6;;;{OFFLINE})"));
        let mut arrivals = ChangedPaths::default();
        arrivals.add(came.as_ref());
        arrivals.remove(went.as_ref());
        assert!(machine.allows(&reader, Create, "lib/ärgerlich"));
        machine.disk.settle(&machine.path(""), &arrivals);
        assert!(!machine.allows(&reader, Create, "lib/ärgerlich"), "{came}");
    }
}

#[test]
fn a_protected_name_that_a_run_could_make_gives_the_next_another_reach() {
    let mut machine = project();
    let reach = |machine: &mut Machine| {
        machine.run();
        let (plan, policy) = machine.planned.take().unwrap();
        WriteScope::new(&policy, plan.account)
    };
    let first = reach(&mut machine);
    assert_eq!(reach(&mut machine), first);
    machine.fill(&[".vscode/tasks.json"]);
    assert!(first.undermines(&reach(&mut machine)));
}
