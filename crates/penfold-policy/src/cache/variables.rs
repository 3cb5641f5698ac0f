//! The variables that tell each tool where its cache is.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Cache;
use crate::data::Pairs;
use crate::{Access, Policy, os, paths};

/// Every JVM reads this one, understands quotes in it, and prints a line to say so.
const ANY_JVMS_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

const RESERVED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b':')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// A variable to set in the command's environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolVariable {
    /// Its name.
    pub name: &'static str,
    /// Its value.
    pub value: String,
    /// Whether the value holds the user's own, which a plan must not show.
    pub extends_the_users: bool,
}

impl Policy {
    /// What to set, given the caches that are writable in place. `java_temp` is the temp folder
    /// where Java, which ignores `TMPDIR`, would not find it.
    pub fn tool_variables(
        &self,
        overlaid: &[&Path],
        java_temp: Option<&Path>,
    ) -> Vec<ToolVariable> {
        let mut all = Variables {
            policy: self,
            list: Vec::new(),
        };
        for cache in &self.caches {
            all.add_cache(cache, overlaid);
        }
        if let Some(temp) = java_temp {
            all.add_property(
                ANY_JVMS_OPTIONS,
                "-Djava.io.tmpdir",
                &temp.to_string_lossy(),
            );
        }
        all.list
    }
}

struct Variables<'a> {
    policy: &'a Policy,
    list: Vec<ToolVariable>,
}

impl Variables<'_> {
    fn add_cache(&mut self, cache: &Cache, overlaid: &[&Path]) {
        let (wiring, sighting) = (cache.wiring(), &cache.sighting);
        let chosen = sighting.projects_choice.as_ref().map(|it| &it.path);
        let takes_writes = |path: &&PathBuf| {
            self.policy.access(path) == Access::Write
                || overlaid.iter().any(|cache| paths::contains(cache, path))
        };
        let honoured = chosen.filter(takes_writes);
        let stays = honoured.is_some() || cache.stays(overlaid);
        let is_led_away = chosen.is_some() || self.is_carried_off(cache, overlaid);
        let is_used = (sighting.has_sign || cache.users.is_some()) && !sighting.has_rival;
        let wanted: [(Pairs, bool); 4] = [
            (wiring.moved, honoured.is_none() && (!stays || is_led_away)),
            (wiring.read_through, !stays && cache.users.is_some()),
            (wiring.pinned, true),
            (wiring.pinned_if_used, is_used),
        ];
        let folder = honoured.unwrap_or(if stays { &sighting.asked } else { &cache.own });
        let pairs = wanted.into_iter().filter(|(_, is_wanted)| *is_wanted);
        for (name, template) in pairs.flat_map(|(pairs, _)| pairs) {
            let value = self.fill(template, name, cache, folder);
            if name.starts_with("-D") {
                self.add_property(wiring.java_options, name, &value);
            } else {
                let extends = template.contains("{caller}") && self.users(name, cache).is_some();
                self.set(name, value, extends);
            }
        }
    }

    /// Whether the tool would follow a variable that is set to move another cache.
    fn is_carried_off(&self, cache: &Cache, overlaid: &[&Path]) -> bool {
        let leads_it = |(name, _): &(&str, &str)| {
            let mut places = os::cache_locations(cache.wiring()).iter();
            places.any(|place| {
                place
                    .strip_prefix('$')
                    .is_some_and(|rest| rest.starts_with(name))
            })
        };
        let moves_it =
            |other: &Cache| other.wiring().moved.iter().any(leads_it) && !other.stays(overlaid);
        self.policy.caches.iter().any(moves_it)
    }

    /// Fills each placeholder once, so that braces in a path stay as they are.
    fn fill(&self, template: &str, name: &str, cache: &Cache, folder: &Path) -> String {
        let users = cache.users.as_deref().unwrap_or(folder);
        let mut value = String::new();
        for piece in template.split(['{', '}']) {
            match piece {
                "dir" => value += &folder.to_string_lossy(),
                "users" => value += &users.to_string_lossy(),
                "users_url" => value += &file_url(users),
                "caches" => value += &self.policy.store.caches().to_string_lossy(),
                "caller" => {
                    let unset = cache.wiring().unset.iter().find(|(own, _)| *own == name);
                    let default = unset.map_or("", |(_, default)| default);
                    value += self.users(name, cache).unwrap_or(default);
                }
                text => value += text,
            }
        }
        value
    }

    /// The user's own value of a variable, from the environment or the tool's settings.
    fn users<'a>(&'a self, name: &str, cache: &'a Cache) -> Option<&'a str> {
        let set = self
            .policy
            .environment
            .get(name)
            .and_then(|set| set.to_str());
        set.filter(|value| !value.is_empty())
            .or_else(|| cache.sighting.settings.as_ref()?.get(name))
    }

    /// Launch scripts split and expand their own variable, so an awkward value goes to the JVM's.
    fn add_property(&mut self, carrier: &'static str, property: &str, value: &str) {
        let is_plain = |c: char| c.is_alphanumeric() || "/\\:._-+@".contains(c);
        let (carrier, option) = if value.chars().all(is_plain) {
            (carrier, format!("{property}={value}"))
        } else {
            let quoted = value.replace('"', r#""'"'""#);
            (ANY_JVMS_OPTIONS, format!("{property}=\"{quoted}\""))
        };
        if let Some(set) = self.list.iter_mut().find(|set| set.name == carrier) {
            set.value = format!("{} {option}", set.value);
        } else if let Some(users) = self.policy.environment.get(carrier) {
            self.set(carrier, format!("{} {option}", users.display()), true);
        } else {
            self.set(carrier, option, false);
        }
    }

    fn set(&mut self, name: &'static str, value: String, extends_the_users: bool) {
        self.list.retain(|set| set.name != name);
        self.list.push(ToolVariable {
            name,
            value,
            extends_the_users,
        });
    }
}

fn file_url(folder: &Path) -> String {
    let mut text = folder.to_string_lossy().into_owned();
    if cfg!(windows) {
        text = format!("/{}", text.replace('\\', "/"));
    }
    format!(
        "file://{}",
        percent_encode(text.as_bytes(), RESERVED_IN_PATHS)
    )
}
