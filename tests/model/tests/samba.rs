//! Compares the model with Samba, an independent implementation of the same specification.
//!
//! Samba's tokens have no restricting SIDs and no deny-only groups, so it vouches for one pass.

#![cfg(test)]
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
use penfold_model::flags::{INHERIT_ONLY, INHERITED};
use penfold_model::rights::Mapping;
use penfold_model::{Ace, Descriptor, Effect, Group, Kind, Sid, stock};

const PYTHON: &str = "/usr/bin/python3";
const PEOPLE: [Sid; 5] = [
    stock::ANN,
    stock::BOB,
    Sid::EVERYONE,
    Sid::USERS,
    Sid::new(4, &[1, 2, 3]),
];

/// Samba's answer to each question.
fn ask(questions: &[String]) -> Vec<String> {
    let mut samba = Command::new(PYTHON)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ask_samba.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(samba.stdin.take().unwrap(), "{}", questions.join("\n")).unwrap();
    let answers = String::from_utf8(samba.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(answers.lines().count(), questions.len());
    answers.lines().map(str::to_owned).collect()
}

fn unpack(hex: &str) -> Descriptor {
    let bytes = data_encoding::HEXLOWER.decode(hex.as_bytes()).unwrap();
    Descriptor::from_bytes(&bytes).unwrap()
}

/// Samba maps no generic rights, so the masks hold none.
fn random_descriptor(random: &mut Rng, special: Sid) -> Descriptor {
    let trustees = [&PEOPLE[..], &[special]].concat();
    let count = random.usize(1..8);
    let ace = |_| Ace {
        effect: random
            .choice([Effect::Allow, Effect::Allow, Effect::Deny])
            .unwrap(),
        flags: random.u8(..0x20) & random.choice([0xff, !INHERIT_ONLY]).unwrap(),
        mask: random.u32(..) & Mapping::FILE.all | 1 << random.u8(..9),
        sid: *random.choice(&trustees).unwrap(),
    };
    Descriptor {
        dacl: Some((0..count).map(ace).collect()),
        owner: random.choice(PEOPLE),
        group: Some(Sid::USERS),
        protected: random.bool(),
        auto_inherited: random.u8(..4) > 0,
    }
}

#[test]
#[ignore = "needs python3-samba; scripts/test-windows runs it"]
fn one_pass_grants_what_samba_grants() {
    let random = &mut Rng::with_seed(1);
    let case = |_| {
        let count = random.usize(1..=PEOPLE.len());
        let sids = random.choose_multiple(PEOPLE, count);
        (random_descriptor(random, Sid::OWNER_RIGHTS), sids)
    };
    let cases: Vec<_> = (0..20_000).map(case).collect();
    let question = |(descriptor, sids): &(_, Vec<Sid>)| {
        let sids: Vec<_> = sids.iter().map(Sid::to_string).collect();
        format!("check {descriptor} {}", sids.join(","))
    };
    let answers = ask(&cases.iter().map(question).collect::<Vec<_>>());
    for ((descriptor, sids), answer) in cases.iter().zip(answers) {
        let mut token = stock::token(sids[0], &[], Sid::logon(1));
        let deny_only = false;
        token.groups = sids.iter().map(|&sid| Group { sid, deny_only }).collect();
        let granted = token.granted(descriptor, Mapping::FILE);
        assert_eq!(format!("{granted:x}"), answer, "{descriptor} for {sids:?}");
    }
}

#[test]
#[ignore = "needs python3-samba; scripts/test-windows runs it"]
fn a_new_object_inherits_what_it_does_in_samba() {
    let random = &mut Rng::with_seed(2);
    let kinds = [(Kind::File, "file"), (Kind::Folder, "folder")];
    let case = |n: usize| (random_descriptor(random, Sid::CREATOR_OWNER), kinds[n % 2]);
    let cases: Vec<_> = (0..10_000).map(case).collect();
    let question =
        |(folder, (_, kind)): &(_, (_, _))| format!("inherit {folder} {} {kind}", stock::ANN);
    let answers = ask(&cases.iter().map(question).collect::<Vec<_>>());
    let mut creator = stock::user_token();
    creator.default_dacl.clear();
    let mut inheriting = 0;
    for ((folder, (kind, _)), answer) in cases.iter().zip(answers) {
        let child = folder.for_new(*kind, &creator, None);
        assert_eq!(
            child.aces(),
            unpack(&answer).aces(),
            "a {kind:?} in {folder}"
        );
        inheriting += usize::from(child.aces().iter().any(|ace| ace.has(INHERITED)));
    }
    assert!(inheriting > cases.len() / 2);
}

#[test]
#[ignore = "needs python3-samba; scripts/test-windows runs it"]
fn the_text_and_binary_forms_agree_with_sambas() {
    let random = &mut Rng::with_seed(3);
    let cases: Vec<_> = (0..1000)
        .map(|_| random_descriptor(random, Sid::SYSTEM))
        .collect();
    let questions: Vec<_> = cases.iter().map(|it| format!("pack {it}")).collect();
    for (descriptor, answer) in cases.iter().zip(ask(&questions)) {
        assert_eq!(unpack(&answer), *descriptor);
        assert_eq!(Descriptor::of(&descriptor.to_string()), *descriptor);
        assert_eq!(
            Descriptor::from_bytes(&descriptor.to_bytes()).unwrap(),
            *descriptor
        );
    }
}
