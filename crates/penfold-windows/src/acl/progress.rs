//! The progress bar of a long walk.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::plan::WalkStats;

/// A walk that is over sooner draws nothing.
const DELAY: Duration = Duration::from_millis(300);

/// A [`crate::acl::editor::Progress`] that draws on standard error, if asked to and that is a terminal.
pub(crate) fn bar(is_wanted: bool) -> impl FnMut(&Path, &WalkStats) -> io::Result<()> {
    let (start, mut bar) = (Instant::now(), None);
    move |path, stats| {
        if is_wanted && start.elapsed() > DELAY {
            let bar = match &bar {
                Some(bar) => bar,
                None => bar.insert(new_bar()?),
            };
            bar.set_message(format!("{} files in {}", stats.visited, path.display()));
            bar.set_position(stats.thousandths);
        }
        Ok(())
    }
}

fn new_bar() -> io::Result<ProgressBar> {
    let style = ProgressStyle::with_template("penfold: setting ACLs [{bar:20}] {wide_msg}");
    let style = style.map_err(io::Error::other)?.progress_chars("=> ");
    Ok(ProgressBar::new(1000)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear))
}
