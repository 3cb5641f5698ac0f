//! Paths that must just work, and roots that must be refused.

use std::path::Path;

use penfold_model::Descriptor;
use penfold_wine::Rig;

use crate::{assert_refused, contents, penfold, probe, with_repository};

fn run_in(rig: &Rig, workspace: &str) -> penfold_wine::Output {
    penfold(
        rig,
        "run",
        &["--workspace", workspace, "--", "probe", "append", "file"],
    )
}

/// Asserts that a spelling gives the token of the plain one.
#[track_caller]
fn assert_same_root(rig: &Rig, plain: &str, spelling: &str) {
    run_in(rig, plain).success();
    let token = rig.last_token();
    let output = run_in(rig, spelling);
    assert_eq!(
        rig.last_token(),
        token,
        "{spelling}: {}",
        output.success().stderr
    );
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn every_spelling_of_a_root_is_the_same_root() {
    let rig = Rig::start();
    let name = "Long Cafe name/Café 한글";
    rig.write(Path::new(name).join("file"), "");
    let plain = rig.windows_path(name);
    // Wine derives an 8.3 name from a hash of the long one.
    let short = name.replace("Long Cafe name", "LONG~UTB");
    for spelling in [
        plain.replace('\\', "/") + "/",
        plain.to_uppercase(),
        plain.to_lowercase(),
        format!(r"\\?\{plain}"),
        format!(r"~\project\x\..\{name}"),
        short,
    ] {
        assert_same_root(&rig, &plain, &spelling);
    }
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn paths_past_260_characters_are_walked_and_granted() {
    let rig = Rig::start();
    let long = vec!["n".repeat(100); 3].join("/");
    for folder in [format!("{long}/guarded"), format!("../Documents/{long}")] {
        rig.write(format!("{folder}/file"), "old");
    }
    let flags = format!("--write ../Documents/{long} --protect {long}/guarded");
    probe(
        &rig,
        &flags,
        &format!("write {long}/new + append ../Documents/{long}/file"),
    )
    .success();
    assert_eq!(
        probe(&rig, &flags, &format!("append {long}/guarded/file")).code,
        1
    );
    assert_eq!(contents(&rig, &format!("{long}/guarded/file")), "old");
}

#[test]
#[cfg_attr(not(wine_rig), ignore = "needs scripts/wine-rig")]
fn an_unfit_root_is_refused_before_anything_changes() {
    let rig = with_repository();
    rig.edit(|machine| {
        machine
            .files
            .set(&rig.workspace().join("src"), Descriptor::default())
    });
    let (drive, before) = (rig.windows_path(rig.drive()), rig.snapshot());
    for (root, cause) in [
        ("~", "your home"),
        (&drive, "drive"),
        (&format!("{drive}users"), "above your home"),
        (&format!("{drive}PROGRAM FILES"), "system folder"),
        (r"C:\windows\system32", "system folder"),
        (r"~\AppData\Local", "system folder"),
        (r"\\server.invalid\share\work", "network share"),
        ("src:stream", "stream"),
        ("NUL", "device"),
        (r"src\con", "device"),
        ("src", "NULL DACL"),
    ] {
        let refused = run_in(&rig, root);
        assert_refused(&refused, 125, cause);
        let name = root.rsplit(['\\', '~']).next().unwrap().to_lowercase();
        let (problem, _remedy) = refused.stderr.rsplit_once("; ").unwrap();
        assert!(problem.to_lowercase().contains(&name), "{}", refused.stderr);
    }
    assert_eq!(before.differences(&rig.snapshot()), [""; 0]);
    rig.edit(|machine| machine.files.has_acls = false);
    assert_refused(&run_in(&rig, "."), 125, "keeps no ACLs");
}
