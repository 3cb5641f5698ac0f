//! The users, folders and ACLs of a freshly installed Windows client.

use crate::rights::{GENERIC_ALL, GENERIC_EXECUTE, GENERIC_READ};
use crate::{Ace, Descriptor, Group, Sid, Token, privilege};

/// The person who runs penfold: an administrator, under UAC.
pub const ANN: Sid = account(1001);
/// Another administrator.
pub const BOB: Sid = account(1002);
/// The logon session of the desktop.
pub const DESKTOP_SESSION: Sid = Sid::logon(0x2_0001);

/// Ann's profile, from the root of the drive.
pub const HOME: &str = "Users/ann";

/// What the profile holds. A name that ends in a slash is a folder.
pub const PROFILE: &[&str] = &[
    "NTUSER.DAT",
    "ntuser.dat.LOG1",
    ".gitconfig",
    ".netrc",
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".cargo/bin/",
    ".cargo/config.toml",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".config/tool/settings.toml",
    "Documents/notes.txt",
    "AppData/Local/Temp/",
    "AppData/Local/Microsoft/Windows/UsrClass.dat",
    "AppData/Local/Google/Chrome/User Data/Cookies",
    "AppData/Local/Programs/tool/readme.txt",
    "AppData/Roaming/Microsoft/Protect/master-key",
    "AppData/Roaming/npm/readme.txt",
];

const ADMINISTERED: &str = "(A;OICI;0x1f01ff;;;SY)(A;OICI;0x1f01ff;;;BA)";
const CREATOR: &str = "(A;OICIIO;0x10000000;;;CO)";
const USERS_READ: &str = "(A;OICI;0x1200a9;;;BU)";

/// A local account or group.
pub const fn account(rid: u32) -> Sid {
    Sid::new(5, &[21, 1111, 2222, 3333, rid])
}

/// The folders that do not inherit, from the root of the drive and parents first.
pub fn folders() -> Vec<(&'static str, Descriptor)> {
    let signed_in = "(A;OICIIO;0x1301ff;;;IU)(A;;0x1200af;;;IU)(A;OICIIO;0x1301ff;;;SU)";
    [
        // Anyone may make a folder at the top of a drive, and change what others put in theirs.
        (
            "",
            format!("{USERS_READ}(A;OICIIO;0xe0010000;;;AU)(A;;0x4;;;AU)"),
        ),
        ("Program Files", format!("{CREATOR}{USERS_READ}")),
        (
            "ProgramData",
            format!("{CREATOR}{USERS_READ}(A;CI;0x116;;;BU)"),
        ),
        ("Users", format!("{USERS_READ}(A;OICI;0x1200a9;;;WD)")),
        ("Users/Public", format!("{CREATOR}{signed_in}")),
        (HOME, full_control(ANN)),
        ("Users/bob", full_control(BOB)),
    ]
    .into_iter()
    .map(|(path, aces)| (path, administered(&aces)))
    .collect()
}

/// The descriptor of `C:\Windows`.
pub fn system_folder() -> Descriptor {
    administered(USERS_READ)
}

/// The descriptor of an account's profile.
pub fn profile(user: Sid) -> Descriptor {
    administered(&full_control(user))
}

/// The descriptor of the interactive window station or of its default desktop.
pub fn window_object() -> Descriptor {
    let full = |sid| format!("(A;;0x10000000;;;{sid})");
    let trustees = [DESKTOP_SESSION, Sid::RESTRICTED, Sid::SYSTEM];
    Descriptor::of(&format!("O:BAG:SYD:{}", trustees.map(full).concat()))
}

fn full_control(user: Sid) -> String {
    format!("(A;OICI;0x1f01ff;;;{user})")
}

fn administered(aces: &str) -> Descriptor {
    Descriptor::of(&format!("O:SYG:SYD:PAI{ADMINISTERED}{aces}"))
}

/// The token of an interactive logon. Windows adds `Users` through `Authenticated Users`.
pub fn token(user: Sid, groups: &[Sid], session: Sid) -> Token {
    let enabled = |sid| Group {
        sid,
        deny_only: false,
    };
    let everyone_has = [
        Sid::EVERYONE,
        Sid::USERS,
        Sid::INTERACTIVE,
        Sid::AUTHENTICATED_USERS,
        Sid::LOCAL,
        session,
    ];
    let own = groups.iter().filter(|sid| !everyone_has.contains(sid));
    Token {
        user: enabled(user),
        groups: everyone_has
            .iter()
            .chain(own)
            .copied()
            .map(enabled)
            .collect(),
        restriction: None,
        privileges: [(privilege::CHANGE_NOTIFY, true)].into(),
        owner: user,
        default_dacl: vec![
            Ace::allow(user, GENERIC_ALL),
            Ace::allow(Sid::SYSTEM, GENERIC_ALL),
            Ace::allow(session, GENERIC_READ | GENERIC_EXECUTE),
        ],
        integrity: Token::MEDIUM,
    }
}

/// Ann's token in an ordinary shell.
pub fn user_token() -> Token {
    let mut token = token(ANN, &[Sid::ADMINISTRATORS], DESKTOP_SESSION);
    token.disable(&[Sid::ADMINISTRATORS]);
    token
}

/// An administrator's token after the UAC prompt.
pub fn elevated_token(user: Sid) -> Token {
    let mut token = token(user, &[Sid::ADMINISTRATORS], DESKTOP_SESSION);
    let held = [
        privilege::TAKE_OWNERSHIP,
        privilege::BACKUP,
        privilege::RESTORE,
        privilege::DEBUG,
    ];
    token.privileges.extend(held.map(|held| (held, false)));
    token.owner = Sid::ADMINISTRATORS;
    token.default_dacl[0].sid = Sid::ADMINISTRATORS;
    token.integrity = Token::HIGH;
    token
}
