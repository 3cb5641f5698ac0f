//! What only the elevated backend has: read grants, stored passwords and a runner.

use std::fs;
use std::os::unix::fs::symlink;

use penfold_model::Operation::{self, Read};
use penfold_model::rights::Mapping;
use penfold_model::trial::{RunOptions, Sandbox};
use penfold_model::{Descriptor, Sid, Token, Volume, stock};
use penfold_windows::plan::Dacl;
use penfold_windows::plan::elevated::{self, Installation};

use crate::machine::{Machine, OFFLINE, ONLINE, Tier, identities, logon};
use crate::translate;

fn command() -> Token {
    Machine::with_project(Tier::Elevated).run()
}

fn owned_by(owner: Sid, dacl: &Dacl) -> Descriptor {
    Descriptor {
        owner: Some(owner),
        ..translate::descriptor(dacl)
    }
}

#[test]
fn no_entry_lands_on_a_hive_or_a_credential_store() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let before = machine.with_volume(Volume::list);
    let token = machine.run();
    let after = machine.with_volume(Volume::list);
    assert!(machine.allows(&token, Read, "~/.cargo/config.toml"));
    for name in [
        "~/NTUSER.DAT",
        "~/ntuser.dat.LOG1",
        "~/AppData/Local/Microsoft/Windows/UsrClass.dat",
        "~/AppData/Local/Temp",
        "~/.ssh",
        "~/.ssh/id_ed25519",
        "~/.cargo/credentials.toml",
    ] {
        let path = machine.path(name);
        assert_eq!(before[&path], after[&path], "{name}");
        assert!(!machine.allows(&token, Read, name), "{name}");
    }
}

#[test]
fn a_key_whose_acl_refuses_to_inherit_gets_no_entry() {
    let mut machine = Machine::with_project(Tier::Elevated);
    machine.fill(&["../server.pem", "../notes"]);
    let key = machine.path("~/server.pem");
    let private = Descriptor::of(&format!("O:{0}D:P(A;;0x120089;;;{0})", stock::ANN));
    machine.with_volume(|volume| volume.set(&key, private.clone()));
    let token = machine.run();
    assert!(machine.allows(&token, Read, "~/notes"));
    assert_eq!(machine.with_volume(|it| it.descriptor(&key)), private);
}

#[test]
fn a_link_on_the_path_opens_its_target_unless_a_command_could_have_planted_it() {
    for (planted_in, is_opened) in [("~/.cargo", true), ("", false), ("~/Documents", false)] {
        let mut machine = Machine::with_project(Tier::Elevated);
        let workspace = machine.path("~/Documents");
        machine.confine(&RunOptions {
            workspace,
            ..RunOptions::default()
        });
        machine.fill(&["../AppData/Local/Temp/private/file"]);
        let (link, on_the_path) = (machine.path(planted_in).join("link"), "~/.cargo/bin");
        symlink(machine.path("~/AppData/Local/Temp/private"), &link).unwrap();
        fs::remove_dir(machine.path(on_the_path)).unwrap();
        symlink(link, machine.path(on_the_path)).unwrap();
        let token = machine.run();
        let reads = machine.allows(&token, Read, "~/AppData/Local/Temp/private/file");
        assert_eq!(reads, is_opened, "{planted_in}");
    }
}

#[test]
fn a_credential_store_made_after_the_grants_is_closed_from_the_start() {
    let mut machine = Machine::with_project(Tier::Elevated);
    let token = machine.run();
    let (home, names) = (
        machine.path("~/"),
        [".kube/config", ".config/gcloud/token", ".cargo/credentials"],
    );
    machine
        .with_volume(|volume| volume.fill(&home, &names))
        .unwrap();
    for name in names {
        assert!(
            !machine.allows(&token, Read, &format!("~/{name}")),
            "{name}"
        );
    }
}

#[test]
fn the_accounts_can_neither_read_the_passwords_nor_change_the_runner() {
    let who = identities();
    let [folder, passwords, runner] = [
        Installation::folder_dacl,
        Installation::private_dacl,
        Installation::runner_dacl,
    ]
    .map(|dacl| owned_by(Sid::ADMINISTRATORS, &dacl(&who)));
    let entry = |object| penfold_model::Entry {
        object,
        folder: Some(&folder),
    };
    assert!(entry(&passwords).works(&stock::user_token(), Read));
    let neighbour = stock::token(stock::BOB, &[], Sid::logon(7));
    assert!(!entry(&passwords).allows(&neighbour, Read));
    for token in [command(), logon(OFFLINE), logon(ONLINE)] {
        assert!(token.gets(
            Mapping::FILE.read | Mapping::FILE.execute,
            &runner,
            Mapping::FILE
        ));
        assert!(!entry(&passwords).allows(&token, Read));
        for change in Operation::CHANGES.into_iter().chain([Operation::Delete]) {
            let objects = [&folder, &passwords, &runner];
            assert!(
                !objects.iter().any(|it| entry(it).allows(&token, change)),
                "{change:?}"
            );
        }
    }
}

#[test]
fn a_command_gets_nothing_of_its_runner_or_of_the_users_processes() {
    let (command, runner) = (command(), logon(OFFLINE));
    let locked = Dacl::new(elevated::runner_aces(&translate::identity(&runner)));
    let locked = owned_by(OFFLINE, &locked);
    for mapping in [Mapping::PROCESS, Mapping::THREAD] {
        assert_eq!(
            command.granted(&runner.default_descriptor(), mapping),
            mapping.all
        );
        assert_eq!(
            command.granted(&locked, mapping),
            penfold_model::rights::READ_CONTROL
        );
        assert_eq!(
            command.granted(&stock::user_token().default_descriptor(), mapping),
            0
        );
        assert_eq!(runner.granted(&locked, mapping), mapping.all);
    }
}

#[test]
fn a_command_can_use_its_own_desktop_and_not_the_users() {
    let (command, who) = (command(), identities());
    let own = owned_by(stock::ANN, &elevated::desktop_dacl(who.user, who.offline));
    assert_eq!(
        command.granted(&own, Mapping::DESKTOP),
        Mapping::DESKTOP.all
    );
    assert_eq!(
        command.granted(&stock::window_object(), Mapping::DESKTOP),
        0
    );
}
