//! The program and its arguments arrive as they were given.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;

use crate::harness::*;

#[track_caller]
fn arrive_intact(scene: &Scene, words: impl Words) {
    let sent = words.words();
    let sent: Vec<&[u8]> = sent.iter().map(|word| word.as_encoded_bytes()).collect();
    let seen = scene.probe("", ("args", &words)).json();
    assert!(
        seen == serde_json::json!(sent),
        "{:?} arrived as {seen}",
        words.texts()
    );
}

fn copy_probe(scene: &Scene, folder: &str, name: &str) {
    scene.mkdir(folder);
    let copy = scene.path(format!("{folder}/{name}{EXE_SUFFIX}"));
    scene.host((probe_path(), "copy", probe_path(), copy));
}

#[apply(case)]
fn quotes_spaces_and_backslashes_survive(scene: &mut Scene) {
    arrive_intact(
        scene,
        [
            "",
            " ",
            "a b",
            "\"",
            "\"\"",
            "'",
            "a\"b c",
            "\t",
            "two\nlines",
            "",
        ],
    );
    arrive_intact(
        scene,
        [
            r"\",
            r"\\",
            r"ends in \",
            r#"\""#,
            r#"a\\"b c\\"#,
            r"C:\a b\",
        ],
    );
}

#[apply(case)]
fn no_shell_reads_them(scene: &mut Scene) {
    arrive_intact(
        scene,
        "$HOME %PATH% !PATH! * ? ~ `id` $(id) ; & | ^ >made <file # {a,b}",
    );
    assert_eq!(scene.names("."), ["file"]);
}

#[apply(case)]
fn other_scripts_survive(scene: &mut Scene) {
    arrive_intact(
        scene,
        [
            "测试",
            "привет",
            "مرحبا",
            "🐑",
            "e\u{301}",
            "\u{feff}",
            "a\u{a0}b",
        ],
    );
}

#[apply(case)]
fn text_that_is_not_unicode_survives(scene: &mut Scene) {
    #[cfg(unix)]
    let word: OsString = std::os::unix::ffi::OsStringExt::from_vec(vec![b'a', 0xff, 0xc0]);
    #[cfg(windows)]
    let word: OsString = std::os::windows::ffi::OsStringExt::from_wide(&[0x61, 0xd800, 0x62]);
    arrive_intact(scene, [word]);
}

#[apply(case)]
fn penfolds_own_flags_mean_nothing_after_the_dashes(scene: &mut Scene) {
    arrive_intact(
        scene,
        "--help --version -h -c x -- --net --timeout 0 --write .. @file",
    );
}

#[apply(case)]
fn a_long_command_line_survives(scene: &mut Scene) {
    let count = if cfg!(windows) { 2000 } else { 40_000 };
    arrive_intact(
        scene,
        (0..count).map(|n| format!("word-{n}")).collect::<Vec<_>>(),
    );
    arrive_intact(scene, ["x".repeat(count * 3)]);
}

#[apply(case)]
fn random_words_survive(scene: &mut Scene) {
    let alphabet: Vec<char> = "ab \t\n\"'\\\\\\%^&é".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = |length: usize| -> String {
        (0..length % 9)
            .filter_map(|_| random.choice(&alphabet))
            .collect()
    };
    arrive_intact(scene, (0..600).map(&mut word).collect::<Vec<_>>());
}

#[apply(case)]
fn a_bare_name_is_found_on_the_commands_path(scene: &mut Scene) {
    copy_probe(scene, "../tools", "tool");
    scene.run("", "tool say found").exits(127);
    let flag = ["--env", &format!("PATH={}", scene.shown("../tools"))];
    assert_eq!(scene.run(flag, "tool say found").ok(), "found");
}

#[apply(case)]
fn a_bare_name_is_not_found_in_the_workspace(scene: &mut Scene) {
    copy_probe(scene, ".", "planted");
    scene.run("", "planted say ran").exits(127);
    assert_eq!(scene.run("", "./planted say ran").ok(), "ran");
}

#[apply(case)]
fn a_relative_program_starts_at_the_starting_folder(scene: &mut Scene) {
    copy_probe(scene, "sub/my tools", "a tool");
    let done = scene.run("--cwd sub", ["my tools/a tool", "cwd"]);
    assert_eq!(done.ok(), scene.shown("sub"));
}
