//! A planned view, spelt out for a supervisor that cannot allocate.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use penfold_policy::{
    Access, Object, Origin, Placeholder, Policy, harmless_copy, paths, seems_absent,
};

use super::c_string;
use crate::Error;
use crate::kept::is_a_plain_folder;
use crate::layers::Layers;
use crate::plan::{Mount, MountKind, View};
use crate::supervisor::blueprint::{Action, Mounts, Operation};
use crate::supervisor::{LOOK_PAUSE, Node, SCRATCH};

/// Beyond this many folders, a change is noticed by the supervisor's regular look instead.
const MOST_WATCHED: usize = 512;

/// The contents of the scratch file system. The order of paths puts a folder before its contents.
type Nodes = BTreeMap<OsString, Node<CString>>;

pub fn prepare(
    policy: &Policy,
    view: &View,
    layers: Option<&Layers>,
    surveyed: Instant,
) -> Result<Mounts, Error> {
    let mut nodes = Nodes::new();
    let mut overlays = Vec::new();
    if let Some(layers) = layers {
        for (index, overlay) in view.overlays.iter().enumerate() {
            overlays.extend(mount_overlay(index, &overlay.base, layers, &mut nodes)?);
        }
    }
    let operations = operations(policy, view, &mut nodes)?;
    let nanoseconds = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .subsec_nanos();
    Ok(Mounts {
        nodes: nodes
            .into_iter()
            .map(|(name, node)| Ok((c_string(name)?, node)))
            .collect::<Result<_, Error>>()?,
        overlays,
        operations,
        pinned: view.pinned.iter().map(c_string).collect::<Result<_, _>>()?,
        watched: watched(policy, view)
            .into_iter()
            .take(MOST_WATCHED)
            .map(c_string)
            .collect::<Result<_, _>>()?,
        is_survey_old: surveyed.elapsed() > LOOK_PAUSE,
        lease_file: c_string(policy.store.lease_file())?,
        draft_name: c_string(format!(".penfold-{}-{nanoseconds}", std::process::id()))?,
    })
}

/// The options name each layer by a link, so that no character of a path can be read as syntax.
fn mount_overlay(
    index: usize,
    base: &Path,
    layers: &Layers,
    nodes: &mut Nodes,
) -> Result<Vec<(CString, CString)>, Error> {
    let [kept, upper, work] = layers.folders(index);
    let mut link = |role: &str, target: &Path| -> Result<String, Error> {
        let name = format!("{role}{index}");
        nodes.insert(name.clone().into(), Node::Link(c_string(target)?));
        Ok(name)
    };
    let (upper, work) = (link("upper", &upper)?, link("work", &work)?);
    let mut lower = link("base", base)?;
    let (mut folders, mut mounts) = (vec![format!("overlay{index}")], Vec::new());
    if is_a_plain_folder(&kept) {
        // One lower layer may not lie inside another, unless an overlay of its own disguises that.
        if paths::contains(base, &kept) {
            let options = format!("lowerdir={lower}:empty,userxattr");
            lower = format!("lower{index}");
            folders.extend([lower.clone(), "empty".to_owned()]);
            mounts.push((c_string(&lower)?, c_string(options)?));
        }
        lower = format!("{}:{lower}", link("kept", &kept)?);
    }
    let folder = |name: String| (name.into(), Node::Folder(0o700));
    nodes.extend(folders.into_iter().map(folder));
    // Without `volatile`, unmounting would wait for all of the disk's unwritten data.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    mounts.push((c_string(format!("overlay{index}"))?, c_string(options)?));
    Ok(mounts)
}

fn operations(policy: &Policy, view: &View, nodes: &mut Nodes) -> Result<Vec<Operation>, Error> {
    let mut operations: Vec<Operation> = Vec::with_capacity(view.mounts.len());
    let mut enclosing: Vec<usize> = Vec::new();
    for (index, mount) in view.mounts.iter().enumerate() {
        while enclosing
            .pop_if(|outer| !paths::contains(&view.mounts[*outer].path, &mount.path))
            .is_some()
        {}
        enclosing
            .iter()
            .for_each(|outer| operations[*outer].end = index + 1);
        let outer = enclosing.last().map(|outer| (*outer, &view.mounts[*outer]));
        if let Some((outer_index, outer)) =
            outer.filter(|(_, outer)| outer.kind.is_a_mask() && !mount.kind.is_a_guard())
        {
            let mask = PathBuf::from(format!("mask{outer_index}"));
            make_way(&mask, outer, mount, nodes);
            operations[outer_index].action = Action::Hide {
                folder_mask: c_string(mask)?,
                file_mask: c"mask-file",
            };
        }
        operations.push(Operation {
            path: c_string(&mount.path)?,
            action: action(policy, view, mount, nodes)?,
            object: mount.object,
            placeholder: mount.placeholder,
            needs_mount_point: outer
                .is_some_and(|(_, outer)| matches!(outer.kind, MountKind::Temp | MountKind::Dev)),
            spare: spare(policy, mount).map(c_string).transpose()?,
            end: index + 1,
        });
        enclosing.push(index);
    }
    Ok(operations)
}

/// The placeholders of the workspace's reserved names are needed by every run.
fn spare(policy: &Policy, mount: &Mount) -> Option<PathBuf> {
    let is_reserved = mount.placeholder == Some(Placeholder::Folder)
        && mount.object == Object::Absent
        && mount.path.parent() == Some(&policy.workspace)
        && policy
            .rule_for(&mount.path)
            .is_some_and(|rule| !rule.origin.is_explicit());
    let name = is_reserved.then(|| mount.path.file_name())??;
    let name = [OsStr::new("spare"), name].join(OsStr::new(""));
    Some(policy.store.folder().join(name))
}

/// Gives a mask the mount point of one exception, behind folders that cannot be listed.
fn make_way(mask: &Path, hidden: &Mount, exception: &Mount, nodes: &mut Nodes) {
    let rest = exception
        .path
        .strip_prefix(&hidden.path)
        .unwrap_or(Path::new(""));
    let mount_point = mask.join(rest);
    for folder in mount_point
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(mask))
    {
        nodes.insert(folder.into(), Node::Folder(0o111));
    }
    match exception.object {
        Object::Absent => None,
        Object::Folder => nodes.insert(mount_point.into(), Node::Folder(0)),
        Object::File | Object::Link => nodes.insert(mount_point.into(), Node::File(0, "")),
    };
}

fn action(policy: &Policy, view: &View, mount: &Mount, nodes: &mut Nodes) -> Result<Action, Error> {
    let write = |source: &Path| {
        Ok(Action::Write {
            source: c_string(source)?,
            id: mount.id,
        })
    };
    match mount.kind {
        MountKind::Proc | MountKind::Dev => Ok(Action::Done),
        MountKind::Readable => Ok(Action::Show),
        MountKind::Temp => write(&policy.store.temp()),
        MountKind::Writable => write(&mount.path),
        MountKind::Cache => {
            let scratch = Path::new(OsStr::from_bytes(SCRATCH.to_bytes()));
            let mut places = view.overlays.iter().enumerate().filter(|(_, overlay)| {
                let mut caches = overlay.caches.iter();
                caches.any(|cache| paths::same(cache, &mount.path))
            });
            let place = places.find_map(|(index, overlay)| {
                Some(
                    scratch
                        .join(format!("overlay{index}"))
                        .join(paths::below(&overlay.base, &mount.path)?),
                )
            });
            write(&place.unwrap_or_default())
        }
        MountKind::Protected => {
            let is_gits_own = policy
                .rule_for(&mount.path)
                .is_some_and(|rule| rule.origin == Origin::GitFolder)
                || policy
                    .git_folders
                    .iter()
                    .any(|folder| paths::contains(folder, &mount.path));
            // Under `--git-write` the workspace can become a repository.
            let to_be = policy.git_write.then_some(&policy.workspace);
            let mut trees = policy.repositories.iter().chain(to_be);
            let is_seen_by_git =
                !is_gits_own && trees.any(|tree| paths::contains(tree, &mount.path));
            Ok(Action::Protect { is_seen_by_git })
        }
        MountKind::Hidden | MountKind::HostSockets => Ok(Action::Hide {
            folder_mask: c"mask".to_owned(),
            file_mask: if let Some(copy) = harmless_copy(policy, &mount.path) {
                nodes.insert("mask-copy".into(), Node::Link(c_string(copy)?));
                c"mask-copy"
            } else if seems_absent(policy, &mount.path) {
                c"mask-link"
            } else {
                c"mask-file"
            },
        }),
    }
}

/// Each placeholder, each guard's folder, and those above it that the user's tools are likely to make or replace.
fn watched<'a>(policy: &Policy, view: &'a View) -> BTreeSet<&'a OsStr> {
    let (mut folders, mut placeholders) = (BTreeSet::new(), Vec::new());
    for guard in view.mounts.iter().filter(|mount| mount.kind.is_a_guard()) {
        for (distance, folder) in paths::ancestors(&guard.path).skip(1).enumerate() {
            let is_likely =
                || paths::contains(&policy.home, folder) || policy.access(folder) == Access::Write;
            if folders.contains(folder.as_os_str()) || (distance > 0 && !is_likely()) {
                break;
            }
            folders.insert(folder.as_os_str());
        }
        let may_be_filled = guard.placeholder == Some(Placeholder::Folder);
        placeholders.extend(may_be_filled.then_some(guard.path.as_os_str()));
    }
    folders.extend(placeholders);
    folders
}
