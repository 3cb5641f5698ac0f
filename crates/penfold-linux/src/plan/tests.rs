//! Plans for machines that the tests do not run on.

use std::fs;
use std::path::{Path, PathBuf};

use penfold_policy::{
    Backend, Environment, Guarantee, Host, Level, Object, Policy, Request, Survey,
};

use super::{MountKind, Plan};
use crate::machine::Machine;

struct Scene {
    _scratch: tempfile::TempDir,
    root: PathBuf,
    request: Request,
}

impl Scene {
    fn new(folders: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in folders.iter().chain(&["home", "ws"]) {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        Self {
            _scratch: scratch,
            root,
            request: Request::default(),
        }
    }

    fn plan(&self, machine: Machine) -> Plan {
        let host = Host {
            home: self.root.join("home"),
            current_dir: Some(self.root.join("ws")),
            environment: Environment::default(),
        };
        let policy = Policy::resolve(Survey::take(&host, &self.request).unwrap()).unwrap();
        Plan::on(&policy, machine).unwrap()
    }
}

fn kernel(landlock_abi: u32) -> Machine {
    Machine {
        landlock_abi,
        ..Machine::default()
    }
}

fn kind_at(plan: &Plan, path: &Path) -> Option<MountKind> {
    plan.view()
        .unwrap()
        .holding(path)
        .next()
        .map(|mount| mount.kind)
}

#[test]
fn an_older_landlock_weakens_only_the_host_guarantee() {
    let scene = Scene::new(&[]);
    let mut gaps = Vec::new();
    for abi in [9, 8, 5, 1] {
        let plan = scene.plan(kernel(abi));
        for guarantee in Guarantee::ALL
            .into_iter()
            .filter(|one| *one != Guarantee::Host)
        {
            assert_eq!(*plan.guarantees.level(guarantee), Level::Enforced);
        }
        gaps.push(
            plan.guarantees
                .host
                .gap()
                .map_or(0, |gap| gap.split("; ").count()),
        );
    }
    assert_eq!(gaps, [0, 1, 2, 3]);
}

#[test]
fn linux_landlock_states_that_it_cannot_protect() {
    let mut scene = Scene::new(&[]);
    scene.request.flags.backend = Some(Backend::LinuxLandlock);
    let gap = |abi| {
        scene
            .plan(kernel(abi))
            .guarantees
            .write
            .gap()
            .unwrap()
            .contains("truncated")
    };
    assert_eq!((gap(2), gap(3)), (true, false));
    assert_eq!(scene.plan(kernel(9)).guarantees.protect.name(), "absent");
}

#[test]
fn a_granted_socket_shows_through_a_covered_runtime_folder() {
    let mut scene = Scene::new(&["run"]);
    let (run, granted) = (scene.root.join("run"), scene.root.join("run/agent"));
    std::os::unix::net::UnixListener::bind(&granted).unwrap();
    scene.request.flags.network.sockets.push(granted.clone());
    let plan = scene.plan(Machine {
        sockets: vec![
            (granted.clone(), Object::File),
            (run.clone(), Object::Folder),
        ],
        ..kernel(6)
    });
    assert_eq!(
        kind_at(&plan, &run.join("bus")),
        Some(MountKind::HostSockets)
    );
    assert_eq!(kind_at(&plan, &granted), Some(MountKind::Readable));
}

#[test]
fn only_what_the_run_needs_shows_in_the_private_temp_folder() {
    let scene = Scene::new(&["other"]);
    let plan = scene.plan(Machine {
        tmp: Some(scene.root.clone()),
        ..kernel(9)
    });
    let kind = |name: &str| kind_at(&plan, &scene.root.join(name));
    assert_eq!(kind("ws/file"), Some(MountKind::Writable));
    assert_eq!(kind("home/file"), Some(MountKind::Readable));
    assert_eq!(kind("other/file"), Some(MountKind::Temp));
}

#[test]
fn caches_share_an_overlay_unless_a_mount_lies_between_them() {
    let scene = Scene::new(&["home/.cargo", "home/.npm"]);
    let bases = |mount_points: &[&str]| -> Vec<PathBuf> {
        let mount_points = mount_points
            .iter()
            .map(|name| scene.root.join(name))
            .collect();
        let plan = scene.plan(Machine {
            overlays: crate::overlay::Facts {
                can_overlay: true,
                mount_points,
                ..Default::default()
            },
            ..kernel(9)
        });
        let overlays = plan.view().unwrap().overlays.iter();
        overlays
            .map(|overlay| overlay.base.strip_prefix(&scene.root).unwrap().to_owned())
            .collect()
    };
    assert_eq!(bases(&["home"]), [Path::new("home")]);
    assert_eq!(
        bases(&["home/drive"]),
        ["home/.cargo", "home/.npm"].map(Path::new)
    );
    assert_eq!(bases(&["home/.cargo/registry"]), [Path::new("home/.npm")]);
}
