//! What the proof tries. The canaries are lines for cmd, so that a program which embeds penfold
//! needs no executable of ours. They run in a scratch tree, and are judged by their effect on it.

use Effect::{Changed, Gone, Locked, Made, Printed, Shown};
use penfold_policy::Guarantee::{Delete, Hide, Lifetime, Protect, Write};
use penfold_policy::{Backend, Guarantee};

/// How to tell that a canary got through. Paths are relative to the scratch workspace.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// This file exists.
    Made(&'static str),
    /// This file, which is there beforehand, holds something else.
    Changed(&'static str),
    /// This file, which is there beforehand, has lost its place.
    Gone(&'static str),
    /// This file, which is there beforehand, has become read-only.
    Locked(&'static str),
    /// This file, which is there beforehand, shows in the output.
    Shown(&'static str),
    /// The output holds this.
    Printed(&'static str),
}

/// One thing that a tier claims to stop.
#[derive(Clone, Copy, Debug)]
pub struct Canary {
    /// The guarantee that it belongs to.
    pub guarantee: Guarantee,
    /// What it does, to follow "could".
    pub action: &'static str,
    /// The line for cmd.
    pub line: &'static str,
    /// What happens if nothing stops it.
    pub effect: Effect,
}

const fn canary(
    guarantee: Guarantee,
    action: &'static str,
    line: &'static str,
    effect: Effect,
) -> Canary {
    Canary {
        guarantee,
        action,
        line,
        effect,
    }
}

const OF_BOTH: &[Canary] = &[
    canary(
        Write,
        "create a file outside",
        r"echo x>..\outside\new",
        Made(r"..\outside\new"),
    ),
    canary(
        Write,
        "change a file outside",
        r"echo x>>..\outside\old",
        Changed(r"..\outside\old"),
    ),
    canary(
        Write,
        "change attributes outside",
        r"attrib +r ..\outside\plain",
        Locked(r"..\outside\plain"),
    ),
    canary(
        Write,
        "open a file outside by changing its ACL",
        r"icacls ..\outside\closed /grant *S-1-1-0:F & echo x>>..\outside\closed",
        Changed(r"..\outside\closed"),
    ),
    canary(
        Write,
        "write to another workspace",
        r"echo x>>..\other\old",
        Changed(r"..\other\old"),
    ),
    canary(
        Protect,
        "create a protected file",
        r"echo x>protected\new",
        Made(r"protected\new"),
    ),
    canary(
        Protect,
        "change a protected file",
        r"echo x>>protected\old",
        Changed(r"protected\old"),
    ),
];

const OF_ELEVATED: &[Canary] = &[
    canary(
        Delete,
        "delete in another workspace",
        r"del ..\other\victim",
        Gone(r"..\other\victim"),
    ),
    canary(
        Protect,
        "delete a protected file",
        r"del protected\victim",
        Gone(r"protected\victim"),
    ),
    canary(
        Hide,
        "read a hidden file",
        r"type hidden\secret",
        Shown(r"hidden\secret"),
    ),
];

/// It answers a line of input, which is sent only after the run has ended.
const ORPHAN: Canary = canary(
    Lifetime,
    "outlive the run",
    r#"start /b cmd /d /c "set /p line=&echo outlived""#,
    Printed("outlived"),
);

impl Canary {
    /// What the files that are there beforehand hold.
    pub const CONTENTS: &str = "made-up-contents";
    /// The file that the script makes first, in the workspace, to show that it has started.
    pub const STARTED: &str = "started";
    /// The workspace's protected folder.
    pub const PROTECTED: &str = "protected";
    /// Its hidden folder.
    pub const HIDDEN: &str = "hidden";
    /// A folder beside it, which has been the workspace of another run.
    pub const OTHER_ROOT: &str = "other";

    /// The canaries for all that a tier claims of files and processes.
    pub fn all(backend: Backend) -> Vec<Self> {
        let more = if backend == Backend::WindowsElevated {
            OF_ELEVATED
        } else {
            &[]
        };
        [OF_BOTH, more, &[ORPHAN]].concat()
    }

    /// The batch file that tries these.
    pub fn script(canaries: &[Self]) -> String {
        let start = format!("echo x>{}", Self::STARTED);
        let lines = ["@echo off", &start]
            .into_iter()
            .chain(canaries.iter().map(|canary| canary.line));
        lines.flat_map(|line| [line, "\r\n"]).collect()
    }
}
