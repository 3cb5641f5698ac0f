//! The suite's own guard: what a configuration does not declare is a failure.

use libtest_mimic::Completion;

use crate::harness::*;

#[apply(case)]
fn the_table_holds_in_a_repository_and_with_a_secret(scene: &mut Scene) {
    scene.git_folder(".git");
    scene.put("../home/.ssh/id", SECRET);
    let differences = Configuration::current().differences(&scene.plan(""));
    assert_eq!(differences, [""; 0]);
}

#[apply(case)]
fn a_changed_guarantee_is_noticed(scene: &mut Scene) {
    let (configuration, plan) = (Configuration::current(), scene.plan(""));
    for (name, stated) in plan["guarantees"].as_object().unwrap() {
        let mut changed = plan.clone();
        let is_absent = stated["level"] == "absent";
        changed["guarantees"][name]["level"] = if is_absent { "partial" } else { "absent" }.into();
        assert_eq!(configuration.differences(&changed).len(), 1, "{name}");
    }
}

#[apply(case)]
fn only_a_declared_skip_is_no_failure(_: &mut Scene) {
    let lost = ["`protect` is absent on linux".to_owned()];
    let of = |name, skips| verdict(&Configuration::named(name), skips);
    assert!(of("default", &lost).is_err());
    assert!(matches!(of("default", &[]), Ok(Completion::Completed)));
    assert!(matches!(of("linux", &lost), Ok(Completion::Ignored { .. })));
}
