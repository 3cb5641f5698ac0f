//! Writing the copies of settings files that commands get without the logins.

use std::fs;
use std::io::{self, Write};

use penfold_policy::{Error, Policy};

/// Makes the folder of a policy's copies, unless an earlier run has. The store must be leased.
///
/// No command can write beside that folder or in it, so one that exists is as it was made.
pub fn write_redacted_copies(policy: &Policy) -> Result<(), Error> {
    let (secrets, folder) = (&policy.secrets, &policy.secrets.folder);
    if folder.as_os_str().is_empty() || folder.is_dir() {
        return Ok(());
    }
    let write = || -> io::Result<()> {
        let draft = tempfile::tempdir_in(policy.store.folder())?;
        for (name, text) in secrets.files() {
            let path = draft.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
            let mut file = fs::File::create_new(path)?;
            file.write_all(text.as_bytes())?;
            // After a power cut, an empty copy would send a tool to the public registry.
            file.sync_all()?;
        }
        // Another run may have made the same folder meanwhile.
        fs::rename(draft.path(), folder).or_else(|error| folder.is_dir().then_some(()).ok_or(error))
    };
    write().map_err(|source| Error::State {
        path: folder.clone(),
        source,
    })
}
