//! Patterns in `hide` and `protect`.

use crate::harness::*;

#[apply(case)]
fn hide_takes_patterns_from_flags_and_both_files(scene: &mut Scene) {
    needs_hidden_files();
    scene.put(Scene::CONFIG, "hide = ['**/*.{pem,key}', '~/notes/day-?']");
    scene.put(".penfold/config.toml", "hide = ['*/private*/**']");
    let files = [
        ".env",
        "apps/web/.env.local",
        "a.pem",
        "deep/down/in/b.key",
        "../home/notes/day-1",
        "docs/private-plans/today",
    ];
    scene.hides("--hide **/.env*", &files);
    scene.put("../home/notes/day-10", "open");
    let seen = scene.probe("--hide **/.env*", "read file + read ../home/notes/day-10");
    seen.exits(0).prints(&["one", "open"]);
}

#[apply(case)]
fn protect_takes_patterns(scene: &mut Scene) {
    needs("protect");
    for file in ["a.lock", "sub/b.lock", "sub/other", "[id]/page"] {
        scene.put(file, "old");
    }
    let flags = "--protect **/*.lock --protect [id]/* --protect {one,two}";
    scene.allows(flags, &["append sub/other", "write sub/new"]);
    let steps = [
        "append a.lock",
        "append sub/b.lock",
        "append [id]/page",
        "write two/new",
    ];
    scene.stops(flags, &steps);
    if is_enforced("protect") {
        scene.stops(flags, &["remove sub/b.lock"]);
    }
}

#[apply(case)]
fn why_names_the_pattern_and_an_exact_path_wins_over_it(scene: &mut Scene) {
    needs_hidden_files();
    scene.put(".env.example", "sample");
    scene.needs_flags("--hide .env*");
    let why = scene.cli("why --hide .env* read .env.example");
    why.exits(1).prints(&["pattern", ".env*", "--read"]);
    let flags = "--hide .env* --read .env.example";
    assert_eq!(scene.probe(flags, "read .env.example").ok(), "sample");
    scene.hides(flags, &[".env"]);
    let later = scene.cli("why --hide .env* write .env.new");
    later.exits(0).prints(&["next run"]);
}

#[apply(case)]
fn plan_and_config_show_list_them(scene: &mut Scene) {
    needs("protect");
    scene.put("a.pem", "");
    let flags = "--protect *.{pem,key}";
    let patterns = &scene.plan(flags)["policy"]["patterns"];
    assert_eq!(patterns[1]["matches"][0], scene.shown("a.pem"));
    scene.cli(("plan", flags)).prints(&["*.key", "0 paths"]);
    scene.put("../shown.toml", scene.cli(("config show", flags)).ok());
    scene.put("b.key", "");
    scene.stops("--config ../shown.toml", &["append a.pem", "append b.key"]);
}

#[apply(case)]
fn a_match_that_appears_is_reported_and_covered_by_the_next_run(scene: &mut Scene) {
    needs("protect");
    scene.put("old.pem", "");
    let done = scene.probe("--protect **/*.pem", "write sub/new.pem + write plain");
    done.exits(0).mentions(&["new.pem", "appeared"]);
    assert!(!done.stderr.contains("old.pem"), "{done}");
    scene.stops("--protect **/*.pem", &["append sub/new.pem"]);
}

#[apply(case)]
fn a_name_that_exists_as_written_is_no_pattern(scene: &mut Scene) {
    needs("protect");
    for file in ["{a,b}/x.pem", "a/x.pem"] {
        scene.put(file, "old");
    }
    for flags in ["--protect {a,b}", "--protect {a,b}/*.pem"] {
        scene.allows(flags, &["append a/x.pem"]);
        scene.stops(flags, &["append {a,b}/x.pem"]);
    }
}

#[apply(case)]
fn a_run_cannot_switch_one_off_by_making_a_name_like_it(scene: &mut Scene) {
    needs("protect");
    scene.put("a/x.pem", "old");
    scene.put(Scene::CONFIG, "protect = ['{a,b}/*.pem']");
    scene.allows("", &["write {a,b}/decoy"]);
    scene.stops("", &["append a/x.pem"]);
}

#[apply(case)]
fn the_workspaces_file_searches_only_the_workspace(scene: &mut Scene) {
    scene.put(".penfold/config.toml", "hide = ['../**/keep']");
    let done = scene.probe("", "read ../out/keep");
    done.exits(0).prints(&["kept"]).mentions(&["outside"]);
}

#[apply(case)]
fn one_that_cannot_be_followed_to_its_end_is_refused(scene: &mut Scene) {
    scene.refuses("--hide */../file", &["wildcard"]);
    scene.refuses(format!("--hide {}", "{a,b}".repeat(30)), &["limit"]);
    // Each of these patterns matches each of the files.
    let patterns: Vec<_> = (1..=500).map(|stars| "*".repeat(stars) + ".txt").collect();
    (0..50).for_each(|number| scene.put(format!("{number}.txt"), ""));
    scene.put(".penfold/config.toml", format!("hide = {patterns:?}"));
    scene.refuses("", &["config.toml", "search", "limit"]);
}
