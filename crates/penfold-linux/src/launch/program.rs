//! The arguments of `execve`.

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use penfold_core::Launch;
use penfold_policy::Policy;

use super::c_string;
use crate::supervisor::blueprint::Program;
use crate::sys::process::StringArray;
use crate::{Error, Plan};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn prepare(
    policy: &Policy,
    plan: &Plan,
    launch: &Launch,
    reopened: [Option<CString>; 3],
) -> Result<Program, Error> {
    let is_searched = !launch.program.as_bytes().contains(&b'/');
    let candidates = if launch.program.is_empty() {
        Vec::new()
    } else if is_searched {
        let path = policy
            .environment
            .get("PATH")
            .unwrap_or(OsStr::new(DEFAULT_PATH));
        env::split_paths(path)
            .map(|folder| c_string(folder.join(&launch.program)))
            .collect::<Result<_, _>>()?
    } else {
        vec![c_string(&launch.program)?]
    };
    let arguments_after = |first: &[&str]| {
        let rest = [&launch.program]
            .into_iter()
            .chain(&launch.args)
            .map(OsString::as_os_str);
        let all = first.iter().map(OsStr::new).chain(rest).map(c_string);
        all.collect::<Result<_, _>>().map(StringArray::new)
    };

    let is_inherited = |(name, _): &(&OsStr, &OsStr)| {
        name.to_str()
            .is_none_or(|name| !plan.variables.contains_key(name))
    };
    let set = plan
        .variables
        .iter()
        .map(|(name, value)| (OsStr::new(name), value.as_os_str()));
    let variables = policy.environment.iter().filter(is_inherited).chain(set);
    let variables = variables.map(|(name, value)| c_string([name, value].join(OsStr::new("="))));
    Ok(Program {
        candidates,
        is_searched,
        arguments: arguments_after(&[])?,
        shell_arguments: arguments_after(&["sh", "-c", r#"exec "$0" "$@""#])?,
        variables: StringArray::new(variables.collect::<Result<_, _>>()?),
        cwd: c_string(&policy.cwd)?,
        reopened,
    })
}
