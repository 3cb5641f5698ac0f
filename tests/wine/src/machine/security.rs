//! Reading and writing the descriptor of an object.

use std::collections::BTreeMap;

use penfold_model::{Descriptor, Token, stock};

use super::opening::located;
use super::{Machine, Request, status};
use crate::wire::{Arguments, Field, Outcome, ensure, require};

const OWNER: u32 = 0x1;
const DACL: u32 = 0x4;
const SE_DACL_AUTO_INHERIT_REQ: u32 = 0x100;

pub(super) fn stock_objects() -> BTreeMap<String, Descriptor> {
    let window_object = stock::window_object();
    let names = ["WindowStation:WinSta0", "Desktop:Default"];
    names
        .map(|name| (name.into(), window_object.clone()))
        .into()
}

/// The descriptor of a new object that inherits nothing.
pub(super) fn created_by(creator: &Token, asked: Option<Descriptor>) -> Descriptor {
    let asked = asked.unwrap_or_default();
    Descriptor {
        owner: asked.owner.or(Some(creator.owner)),
        group: asked.group.or(Some(creator.user.sid)),
        dacl: asked.dacl.or(Some(creator.default_dacl.clone())),
        ..asked
    }
}

enum Object {
    File(std::path::PathBuf),
    Other(String),
}

impl Machine {
    fn find_object(&mut self, request: &mut Request<'_>) -> Outcome<(Object, Descriptor)> {
        let kind = request.arguments.text()?;
        if kind == "File" {
            let path = located(&request.arguments.path()?);
            let descriptor = self.files.descriptor(&path);
            return Ok((Object::File(path), descriptor));
        }
        let name = format!("{kind}:{}", request.arguments.text()?);
        let descriptor = self.objects.get(&name).cloned();
        let descriptor = descriptor.unwrap_or_else(|| match kind.as_str() {
            // A session's folder of named objects is open to whoever is signed in there.
            "Directory" => created_by(&stock::user_token(), None),
            _ => created_by(&request.caller, None),
        });
        Ok((Object::Other(name), descriptor))
    }

    pub(super) fn read_security(&mut self, request: &mut Request<'_>) -> Outcome {
        let (_, found) = self.find_object(request)?;
        let parts = request.arguments.number()?;
        let asked_for = Descriptor {
            owner: found.owner.filter(|_| parts & OWNER != 0),
            group: None,
            dacl: found.dacl.filter(|_| parts & DACL != 0),
            ..found
        };
        Ok(vec![Field::bytes(asked_for.to_bytes())])
    }

    pub(super) fn write_security(&mut self, request: &mut Request<'_>) -> Outcome {
        let (object, mut new) = self.find_object(request)?;
        let Request {
            arguments, caller, ..
        } = request;
        let (parts, given) = (arguments.number()?, arguments.descriptor()?);
        let control = arguments.number()?;
        if parts & OWNER != 0 {
            let may_own = given.owner.is_some_and(|sid| caller.is_member(sid));
            ensure(may_own, status::INVALID_OWNER)?;
            new.owner = given.owner;
        }
        if parts & DACL != 0 {
            require(given.dacl.is_some(), "a NULL DACL opens the object to all")?;
            (new.dacl, new.protected) = (given.dacl, given.protected);
            new.auto_inherited = given.auto_inherited && control & SE_DACL_AUTO_INHERIT_REQ != 0;
        }
        match object {
            Object::Other(name) => drop(self.objects.insert(name, new)),
            Object::File(path) => self.files.set(&path, new),
        }
        Ok(Vec::new())
    }

    pub(super) fn create_desktop(&mut self, request: &mut Request<'_>) -> Outcome {
        let name = format!("Desktop:{}", request.arguments.text()?);
        let asked = request.arguments.optional(Arguments::descriptor)?;
        self.objects
            .insert(name, created_by(&request.caller, asked));
        Ok(Vec::new())
    }
}
