//! The overlays on the user's caches, for as long as a session lasts.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use penfold_core::Exit;
use penfold_core::backend::Findings;
use penfold_policy::Policy;

use crate::kept::is_a_plain_folder;
use crate::layers::Layers;
use crate::protocol::{OsPath, Overlay};
use crate::{Error, Plan, outdated};

pub struct Caches {
    layers: Option<Layers>,
    bases: Vec<PathBuf>,
    state_folder: PathBuf,
}

impl Caches {
    pub fn open(policy: &Policy, plan: &Plan) -> Result<Self, Error> {
        outdated::drop_all(policy, plan);
        let overlays = plan.view().map_or(&[][..], |view| &view.overlays);
        let layers = (!overlays.is_empty()).then(|| Layers::take(policy, overlays));
        Ok(Self {
            layers: layers.transpose().map_err(Error::Overlay)?,
            bases: overlays.iter().map(|it| it.base.clone()).collect(),
            state_folder: policy.store.folder().to_owned(),
        })
    }

    /// One for each overlay of the plan, in its order.
    pub fn overlays(&self) -> Vec<Overlay> {
        let Some(layers) = &self.layers else {
            return Vec::new();
        };
        let overlay = |(index, base): (usize, &PathBuf)| {
            let [kept, upper, work] = layers.folders(index);
            let kept = Some(&kept).filter(|kept| is_a_plain_folder(kept));
            Overlay {
                lower: kept.into_iter().chain([base]).map(OsPath::new).collect(),
                upper: OsPath::new(upper),
                work: OsPath::new(work),
                is_volatile: true,
            }
        };
        self.bases.iter().enumerate().map(overlay).collect()
    }

    /// What the supervisor must hold for as long as the overlays are mounted.
    pub fn locks(&self) -> Vec<BorrowedFd<'_>> {
        self.layers.iter().map(Layers::lock).collect()
    }

    pub fn command_has_started(&self) {
        self.layers.iter().for_each(Layers::clear_volatile_marks);
    }

    /// The run's processes have ended, and the overlays are no longer mounted.
    pub fn close(&mut self, exit: Exit, findings: &mut Findings) {
        let Some(mut layers) = self.layers.take() else {
            return;
        };
        let is_full = !exit.success() && layers.have_no_room();
        if let Err(error) = layers.keep() {
            findings.notices.push(format!("cannot keep what this run added to the caches: {error}; `penfold forget` on the workspace frees their space"));
        } else if is_full {
            findings.notices.push(format!(
                "the disk of {}, which takes what runs add to your caches, is full; `penfold forget` on a workspace frees its share",
                self.state_folder.display()
            ));
        }
    }
}
