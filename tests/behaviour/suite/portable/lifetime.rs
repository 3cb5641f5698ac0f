//! No process outlives the run.

use crate::harness::*;

#[apply(case)]
fn a_daemon_lives_as_long_as_the_command_and_no_longer(scene: &mut Scene) {
    needs("lifetime");
    let mut inside = scene.enter("");
    // On Windows a daemon inherits the pipe that `child` would read to its end.
    let parent = if cfg!(windows) { "" } else { "child " };
    inside.does(format!("{parent}daemon lock"));
    assert!(scene.is_held("lock"));
    inside.leave();
    eventually("the daemon has ended", || !scene.is_held("lock"));
}

#[apply(case)]
fn unconfined_the_same_daemon_lives_on(scene: &mut Scene) {
    let mut outside = scene.outside();
    outside.does("daemon lock");
    outside.process.kill();
    assert!(scene.is_held("lock"));
    std::fs::write(scene.path("lock.end"), "").unwrap();
    eventually("the daemon has ended", || !scene.is_held("lock"));
}

#[apply(case)]
fn killing_the_launcher_ends_the_tree(scene: &mut Scene) {
    needs("lifetime");
    let mut run = scene.start("", "daemon far + hold near");
    run.expect("holding");
    assert!(scene.is_held("near") && scene.is_held("far"));
    run.kill();
    eventually("the tree has ended", || {
        !scene.is_held("near") && !scene.is_held("far")
    });
    run.finish();
}

#[apply(case)]
fn killing_the_launcher_at_any_moment_leaves_no_command(scene: &mut Scene) {
    needs("lifetime");
    for round in 0..24 {
        let mut run = scene.start("", "hold lock");
        std::thread::sleep(std::time::Duration::from_micros(round * round * 40));
        run.kill();
        // The pipes close only when every process that got them has ended.
        run.finish();
    }
    scene.probe("", "exit 0").ok();
    eventually("the workspace is as it was", || {
        scene
            .names(".")
            .iter()
            .all(|name| name == "file" || name == "lock")
    });
}

#[apply(case)]
fn the_end_of_one_run_spares_another(scene: &mut Scene) {
    let (mut ending, mut staying) = (scene.enter(""), scene.enter(""));
    staying.does("daemon lock");
    ending.process.kill();
    ending.process.finish();
    staying.does("write new");
    assert!(scene.is_held("lock"));
    staying.leave();
}

#[apply(case)]
fn sixty_four_runs_at_once_all_succeed(scene: &mut Scene) {
    let start = |n| scene.start("", format!("write made/{n} + say ready + read-line"));
    let mut runs: Vec<_> = (0..64).map(start).collect();
    runs.iter_mut().for_each(|run| drop(run.expect("ready")));
    runs.iter_mut().for_each(|run| run.send("\n"));
    runs.iter_mut().for_each(|run| drop(run.finish().ok()));
    assert_eq!(scene.names("made").len(), 64);
    assert_eq!(scene.names("."), ["file", "made"]);
}
