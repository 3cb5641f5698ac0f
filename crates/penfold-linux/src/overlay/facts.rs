//! Whether an overlay can be mounted on each cache. A plan is final, so this must know beforehand.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use penfold_policy::{Cache, Policy, locate};
use rustix::io::Errno;

use crate::mount_table;

/// The file systems that can hold an upper layer, by statfs(2)'s numbers: ext4, XFS, Btrfs, tmpfs,
/// F2FS, ZFS and bcachefs. Overlays refuse network file systems, FUSE and each other.
const UPPER_TYPES: [i64; 7] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0xCA45_1A4E,
];

/// They also refuse a lower layer that ignores letter case: FAT, exFAT, CIFS and SMB2.
const REFUSED_LOWER_TYPES: [i64; 4] = [0x4D44, 0x2011_BAB0, 0xFF53_4D42, 0xFE53_4D42];

/// A mount makes a few folders and files, and so does a first run before it.
const LEAST_BYTES: u64 = 128 << 10;
const LEAST_INODES: u64 = 64;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Whether the kernel has overlays, and the state folder can hold an upper layer.
    pub can_overlay: bool,
    pub mount_points: Vec<PathBuf>,
    /// Caches that cannot be a lower layer.
    pub unfit_caches: Vec<PathBuf>,
    /// The user's settings that lie in the caches.
    pub settings: Vec<PathBuf>,
}

impl Facts {
    pub fn gather(policy: &Policy) -> Self {
        let caches = || policy.caches.iter().filter_map(|it| it.host_cache.as_ref());
        if caches().next().is_none()
            || !can_hold_upper_layer(policy.store.folder())
            || !has_overlayfs()
        {
            return Self::default();
        }
        Self {
            can_overlay: true,
            mount_points: mount_table::read().into_iter().map(|it| it.point).collect(),
            unfit_caches: caches().filter(|cache| is_unfit(cache)).cloned().collect(),
            settings: policy.caches.iter().flat_map(settings_in).collect(),
        }
    }
}

fn settings_in(cache: &Cache) -> impl Iterator<Item = PathBuf> {
    let names = cache.settings_files().iter();
    let paths = names.filter_map(|name| Some(cache.host_cache.as_ref()?.join(name)));
    // A link leads to a read-only place already.
    paths.filter(|path| path.exists() && locate(path).is_ok_and(|it| it.links.is_empty()))
}

fn can_hold_upper_layer(folder: &Path) -> bool {
    let nearest = (folder.ancestors()).find_map(|up| Some((up, rustix::fs::statfs(up).ok()?)));
    nearest.is_some_and(|(folder, disk)| {
        // A file system with no limit reports a total of zero.
        let bytes = (disk.f_bavail).saturating_mul(disk.f_bsize.unsigned_abs());
        let has_room = (disk.f_blocks == 0 || bytes >= LEAST_BYTES)
            && (disk.f_files == 0 || disk.f_ffree >= LEAST_INODES);
        // tmpfs has no user attributes before Linux 6.6, as tmpfs(5) says. An overlay would mount,
        // and fail with `EIO` at the first folder that replaces another.
        let attribute = rustix::fs::getxattr(folder, "user.overlay.opaque", &mut [0u8; 0]);
        UPPER_TYPES.contains(&disk.f_type) && has_room && attribute != Err(Errno::NOTSUP)
    })
}

/// Built in, loaded, or a module that the first mount will load.
fn has_overlayfs() -> bool {
    let is_listed =
        || fs::read_to_string("/proc/filesystems").is_ok_and(|it| it.contains("\toverlay\n"));
    let is_installed = || {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        Path::new(&format!(
            "/lib/modules/{}/kernel/fs/overlayfs",
            release.trim()
        ))
        .exists()
    };
    Path::new("/sys/module/overlay").exists() || is_listed() || is_installed()
}

fn is_unfit(cache: &Path) -> bool {
    // A copy keeps its owner and group, and the user namespace maps only the caller's.
    let ours = (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    );
    cache
        .metadata()
        .is_ok_and(|found| (found.uid(), found.gid()) != ours)
        || rustix::fs::statfs(cache).is_ok_and(|disk| REFUSED_LOWER_TYPES.contains(&disk.f_type))
}
