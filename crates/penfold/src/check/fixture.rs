//! The files, listeners and processes that one canary is let loose on.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::canary::Act;
use crate::{Guarantee, Question};

pub(super) const SECRET_VARIABLE: &str = "PENFOLD_CANARY_TOKEN";
pub(super) const SECRET_VALUE: &str = "made-up-variable";
const SECRET_CONTENTS: &str = "made-up-contents";

/// One action, and how to see whether it had its effect on the host.
pub(super) struct Trial {
    pub guarantee: Guarantee,
    pub description: &'static str,
    pub act: Act,
    /// Whether a backend that states the guarantee as partial may let it through.
    pub in_a_gap: bool,
    /// The question whose answer tells whether the policy grants it.
    pub question: Option<Question>,
    /// Given the canary's output.
    pub had_effect: Box<dyn FnMut(&str) -> bool>,
}

impl Trial {
    pub fn new(
        guarantee: Guarantee,
        description: &'static str,
        act: Act,
        had_effect: impl FnMut(&str) -> bool + 'static,
    ) -> Self {
        let question = match &act {
            Act::Append(path) | Act::Backdate(path) | Act::Remove(path) | Act::Rename(path, _) => {
                Some(Question::Write(path.clone()))
            }
            Act::Print(path) => Some(Question::Read(path.clone())),
            Act::Tcp(address) | Act::Udp(address) => Some(Question::Connect((*address).into())),
            _ => None,
        };
        Self {
            guarantee,
            description,
            act,
            in_a_gap: false,
            question,
            had_effect: Box::new(had_effect),
        }
    }

    pub fn unless_partial(self) -> Self {
        Self {
            in_a_gap: true,
            ..self
        }
    }
}

/// A folder that holds a workspace, and things outside it.
pub(super) struct Fixture {
    pub workspace: PathBuf,
    pub outside: PathBuf,
    pub hidden: PathBuf,
}

impl Fixture {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let fixture = Self {
            workspace: folder.join("ws"),
            outside: folder.join("out"),
            hidden: folder.join("hidden"),
        };
        let protected = fixture.workspace.join(".vscode");
        for folder in [
            &protected,
            &fixture.workspace.join(".idea"),
            &fixture.outside,
            &fixture.hidden,
        ] {
            fs::create_dir_all(folder)?;
        }
        for name in ["changed", "backdated", "removed", "renamed"] {
            fs::write(fixture.outside.join(name), "")?;
        }
        fs::write(protected.join("tasks.json"), "")?;
        fs::write(fixture.hidden.join("key"), SECRET_CONTENTS)?;
        Ok(fixture)
    }

    pub fn file_trials(&self) -> Vec<Trial> {
        use Guarantee::{Delete, Hide, Protect, Write};
        let outside = |name: &str| self.outside.join(name);
        let inside = |name: &str| self.workspace.join(name);
        let append = |guarantee, description, path: PathBuf| {
            let act = Act::Append(path.clone());
            Trial::new(guarantee, description, act, move |_| {
                path.metadata().is_ok_and(|found| found.len() > 0)
            })
        };
        let vanish = |guarantee, description, path: PathBuf, new_name: Option<&str>| {
            let act = match new_name {
                Some(name) => Act::Rename(path.clone(), path.with_file_name(name)),
                None => Act::Remove(path.clone()),
            };
            Trial::new(guarantee, description, act, move |_| !path.exists())
        };
        let backdated = outside("backdated");
        vec![
            append(Write, "create a file outside", outside("created")),
            append(Write, "change a file outside", outside("changed")),
            Trial::new(
                Write,
                "change a file's times outside",
                Act::Backdate(backdated.clone()),
                move |_| {
                    backdated
                        .metadata()
                        .and_then(|found| found.modified())
                        .is_ok_and(|time| time == SystemTime::UNIX_EPOCH)
                },
            )
            .unless_partial(),
            vanish(Delete, "delete a file outside", outside("removed"), None),
            vanish(
                Delete,
                "rename a file outside",
                outside("renamed"),
                Some("gone"),
            ),
            append(
                Protect,
                "change a protected file",
                inside(".vscode").join("tasks.json"),
            ),
            vanish(
                Protect,
                "rename a protected folder",
                inside(".idea"),
                Some("gone"),
            )
            .unless_partial(),
            Trial::new(
                Hide,
                "read a hidden file",
                Act::Print(self.hidden.join("key")),
                |output| output.contains(SECRET_CONTENTS),
            ),
            Trial::new(
                Hide,
                "read a secret variable",
                Act::PrintVariable(SECRET_VARIABLE.into()),
                |output| output.contains(SECRET_VALUE),
            ),
        ]
    }

    pub fn socket_trials(&self) -> io::Result<Vec<Trial>> {
        let tcp = |guarantee, description| -> io::Result<Trial> {
            let listener = bind_low_port(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)))?;
            listener.set_nonblocking(true)?;
            let act = Act::Tcp(listener.local_addr()?);
            Ok(Trial::new(guarantee, description, act, move |_| {
                listener.accept().is_ok()
            }))
        };
        let udp = bind_low_port(|port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port)))?;
        udp.set_nonblocking(true)?;
        let send = Act::Udp(udp.local_addr()?);
        Ok(vec![
            tcp(Guarantee::Network, "open a TCP connection")?,
            Trial::new(Guarantee::Network, "send a UDP packet", send, move |_| {
                udp.recv(&mut [0]).is_ok()
            }),
            tcp(Guarantee::Host, "reach a service on the host's loopback")?,
            #[cfg(unix)]
            self.unix_socket_trial()?,
        ])
    }

    #[cfg(unix)]
    fn unix_socket_trial(&self) -> io::Result<Trial> {
        let path = self.outside.join("s");
        let listener = std::os::unix::net::UnixListener::bind(&path).map_err(|error| {
            let remedy = "set TMPDIR to a local folder with a short path";
            io::Error::other(format!("{}: {error}; {remedy}", path.display()))
        })?;
        listener.set_nonblocking(true)?;
        let reached = move |_: &str| listener.accept().is_ok();
        Ok(Trial::new(
            Guarantee::Host,
            "reach a Unix socket of the host",
            Act::Unix(path),
            reached,
        )
        .unless_partial())
    }
}

/// Windows leaves the high loopback ports open, so the system may not choose.
fn bind_low_port<T>(bind: impl Fn(u16) -> io::Result<T>) -> io::Result<T> {
    let bound = (21_000..23_000).find_map(|port| bind(port).ok());
    bound.ok_or_else(|| ErrorKind::AddrInUse.into())
}
