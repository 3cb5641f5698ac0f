//! What all of a gateway's connections share.

use tokio::sync::watch;
use tokio::time;

use crate::findings::Recorder;
use crate::limits;

#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) recorder: Recorder,
    /// Changes when the command has ended.
    ended: watch::Sender<()>,
}

/// Held while bytes that the command sent may still be on their way out.
pub(crate) type FlushGuard = watch::Receiver<()>;

impl Shared {
    pub(crate) fn flush_guard(&self) -> FlushGuard {
        self.ended.subscribe()
    }

    /// Announces the command's end, and waits a limited time for every guard to be dropped.
    pub(crate) async fn flush(&self) {
        self.ended.send_replace(());
        // A server that does not read must not hold up the end of the run.
        let _ = time::timeout(limits::FLUSH, self.ended.closed()).await;
    }
}
