//! From a survey to a policy, with no further look at the disk.

use std::path::PathBuf;

use crate::survey::Wish;
use crate::{
    Access, Action, Error, HostPattern, Mode, Network, Object, Origin, Placeholder, Policy, Rule,
    Survey, paths,
};

impl Policy {
    /// Decides what one run may do.
    pub fn resolve(mut survey: Survey) -> Result<Self, Error> {
        refuse_planted_links(&survey)?;
        let (mode, git_write) = (survey.mode(), survey.git_write());
        let mut if_writable = None;
        if mode == Mode::ReadOnly {
            if survey.wishes.iter().any(Wish::is_asked_root) {
                let mut writable = survey.clone();
                writable.settings.mode = Some(Mode::WorkspaceWrite);
                if_writable = Self::resolve(writable).ok().map(Box::new);
            }
            survey.unreserved.clear();
            let flags = &survey.request.flags;
            if !flags.writable_roots.is_empty() || flags.git_write == Some(true) {
                let notice =
                    "read-only mode ignores --write and --git-write; add --mode workspace-write";
                survey.notices.push(notice.to_owned());
            }
            survey.wishes.retain(|wish| !wish.is_asked_root());
        }
        drop_missing_roots_of_the_users_file(&mut survey);
        let caller = &survey.host.environment;
        let mut policy = Self {
            mode,
            git_write,
            backend: survey.settings.backend.unwrap_or_default(),
            environment: caller.for_command(&survey.settings.env, &survey.request.variables)?,
            network: network(&survey)?,
            rules: decide(survey.wishes),
            caches: Vec::new(),
            secrets: crate::Secrets::default(),
            workspace: survey.workspace,
            cwd: survey.cwd,
            home: survey.host.home,
            store: survey.store,
            repositories: survey.repositories,
            git_folders: survey.git_folders,
            foreign_git_folders: survey.foreign_git_folders,
            open_git_dirs: survey.open_git_dirs,
            absent_commondirs: survey.absent_commondirs,
            linked_worktrees: survey.linked_worktrees,
            own_paths: survey.own_paths,
            config_files: survey.config_files,
            if_writable,
            unreserved: Vec::new(),
            notices: survey.notices,
        };
        if !policy.network.all && policy.network.allow_hosts.is_empty() {
            policy
                .environment
                .withhold_proxy_logins(&survey.settings.env);
        }
        // This opens parts of hidden folders, so it comes before any question about access.
        survey.secrets.add_to(&mut policy);
        if policy.access(&policy.cwd) == Access::None {
            return Err(Error::BadPath {
                role: "the starting folder",
                path: policy.cwd,
                problem: "it is hidden; start elsewhere, or name it with --read or --write",
            });
        }
        if let Some(root) = policy.roots().find(|root| root.object == Object::Absent) {
            return Err(missing_root(root.path.clone()));
        }
        let is_settled = |path: &PathBuf| {
            policy.rule_for(path).is_some_and(|rule| {
                rule.path == *path && (rule.access == Access::Write || rule.placeholder.is_some())
            })
        };
        survey.unreserved.retain(|path| !is_settled(path));
        survey.unreserved.sort();
        survey.unreserved.dedup();
        policy.unreserved = survey.unreserved;

        policy.open_git_dirs.sort();
        policy.open_git_dirs.dedup_by(|a, b| a.path == b.path);
        for list in [&mut policy.absent_commondirs, &mut policy.linked_worktrees] {
            list.sort();
            list.dedup();
        }

        survey.caches.add_to(&mut policy);
        Ok(policy)
    }
}

/// One file serves many workspaces. Only the rules show whether an absent path would be a root.
fn drop_missing_roots_of_the_users_file(survey: &mut Survey) {
    let is_suspect = |wish: &Wish| {
        (wish.action, wish.origin, wish.object)
            == (Action::Write, Origin::UserConfig, Object::Absent)
    };
    if !survey.wishes.iter().any(is_suspect) {
        return;
    }
    for rule in decide(survey.wishes.clone())
        .iter()
        .filter(|rule| rule.is_boundary())
    {
        let missing = survey.wishes.extract_if(.., |wish| {
            is_suspect(wish) && rule.access == Access::Write && wish.path == rule.path
        });
        let notices = missing.map(|wish| format!("in your config, {}", missing_root(wish.path)));
        survey.notices.extend(notices);
    }
}

fn missing_root(path: PathBuf) -> Error {
    Error::BadPath {
        role: "a writable root",
        path,
        problem: "it does not exist; create it or name its folder",
    }
}

fn refuse_planted_links(survey: &Survey) -> Result<(), Error> {
    let is_a_root = |wish: &&Wish| {
        wish.action == Action::Write
            && (wish.origin == Origin::Penfold || crate::roots::check(survey, &wish.path).is_ok())
    };
    let planted = survey.links.iter().find(|followed| {
        let holds_it = |wish: &&Wish| paths::contains(&wish.path, &followed.link);
        followed.was_writable
            || survey
                .wishes
                .iter()
                .filter(holds_it)
                .any(|wish| is_a_root(&wish))
    });
    planted.map_or(Ok(()), |followed| {
        Err(Error::UntrustedLink {
            path: followed.asked.clone(),
            link: followed.link.clone(),
            target: followed.target.clone(),
        })
    })
}

/// The most specific path wins, and at one path the wishes apply in the order of their origins.
fn decide(mut wishes: Vec<Wish>) -> Vec<Rule> {
    wishes.sort_by(|a, b| {
        paths::compare(&a.path, &b.path).then((a.origin, a.action).cmp(&(b.origin, b.action)))
    });
    let mut rules: Vec<Rule> = Vec::new();
    let mut enclosing: Vec<usize> = Vec::new();
    for group in wishes.chunk_by(|a, b| paths::same(&a.path, &b.path)) {
        let is_outside = |index: &mut usize| !paths::contains(&rules[*index].path, &group[0].path);
        while enclosing.pop_if(is_outside).is_some() {}
        // What is hidden and absent could be made, and with it a name below that must not be.
        if group.iter().any(|wish| wish.placeholder.is_some()) {
            for &index in &enclosing {
                let outer = &mut rules[index];
                let is_a_guard =
                    outer.surrounding == Access::Write && outer.access != Access::Write;
                if is_a_guard && outer.object == Object::Absent {
                    outer.placeholder.get_or_insert(Placeholder::Folder);
                }
            }
        }
        if let Some(rule) = decide_one(group, enclosing.last().map(|index| &rules[*index])) {
            enclosing.push(rules.len());
            rules.push(rule);
        }
    }
    rules
}

fn decide_one(group: &[Wish], outer: Option<&Rule>) -> Option<Rule> {
    let surrounding = outer.map_or(Access::Read, |rule| rule.access);
    let is_restricted = outer.is_some_and(|rule| rule.action >= Action::Protect);
    let (mut access, mut deciding) = (surrounding, None);
    for wish in group {
        // `--git-write` opens git folders, not whatever else keeps them closed.
        if wish.origin == Origin::GitWrite && (is_restricted || surrounding == Access::Write) {
            continue;
        }
        let after = wish.action.apply(access);
        // An explicit rule that changes nothing here may still matter to a backend, and to `why`.
        let is_worth_keeping = wish.action == Action::Write
            || (wish.origin.is_explicit()
                && after != Access::Write
                && wish.action.apply(Access::Read) == after);
        if after != access || is_worth_keeping {
            (access, deciding) = (after, Some(wish));
        }
    }
    let wish = deciding?;
    let needs_an_object = surrounding == Access::Write && access != Access::Write;
    Some(Rule {
        path: wish.path.clone(),
        action: wish.action,
        origin: wish.origin,
        access,
        surrounding,
        object: wish.object,
        id: wish.id,
        placeholder: group
            .iter()
            .find_map(|wish| wish.placeholder)
            .filter(|_| needs_an_object),
    })
}

fn network(survey: &Survey) -> Result<Network, Error> {
    fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
        items.sort();
        items.dedup();
        items
    }
    let asked = &survey.settings.network;
    let mut allow_hosts = Vec::new();
    for text in &asked.allow_hosts {
        allow_hosts.extend(HostPattern::expand(text)?);
    }
    for &port in asked.host_ports.iter().chain(&asked.publish) {
        let problem = if port == 0 {
            "a port is a number from 1 to 65535"
        } else if asked.host_ports.contains(&port) && asked.publish.contains(&port) {
            "it is both a host port and a published one; keep one of the two"
        } else {
            continue;
        };
        return Err(Error::BadPort { port, problem });
    }
    let mut network = Network {
        all: asked.all == Some(true),
        sockets: distinct(survey.sockets.clone()),
        ..Network::default()
    };
    // The whole network includes every host and port.
    if !network.all {
        network.allow_hosts = distinct(allow_hosts);
        network.host_ports = distinct(asked.host_ports.clone());
        network.publish = distinct(asked.publish.clone());
    }
    Ok(network)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn wish(path: &str, action: Action, origin: Origin) -> Wish {
        Wish {
            path: path.into(),
            object: Object::Folder,
            id: None,
            action,
            origin,
            placeholder: None,
        }
    }

    fn policy(wishes: &[Wish]) -> Policy {
        Policy {
            rules: decide(wishes.to_vec()),
            ..Policy::default()
        }
    }

    #[test]
    fn protect_never_reveals_and_read_never_tightens() {
        let policy = policy(&[
            wish("/ws", Action::Write, Origin::Workspace),
            wish("/ws/open", Action::Read, Origin::Flag),
            wish("/key", Action::Hide, Origin::Credentials),
            wish("/key", Action::Protect, Origin::Flag),
            wish("/key/inner", Action::Protect, Origin::WorkspaceConfig),
        ]);
        assert_eq!(policy.access(Path::new("/ws/open/f")), Access::Write);
        assert_eq!(policy.access(Path::new("/key/inner")), Access::None);
    }

    #[test]
    fn git_write_opens_nothing_that_another_rule_closed() {
        let policy = policy(&[
            wish("/open/.git", Action::Write, Origin::GitWrite),
            wish("/closed", Action::Protect, Origin::Flag),
            wish("/closed/.git", Action::Write, Origin::GitWrite),
        ]);
        assert_eq!(policy.access(Path::new("/open/.git/index")), Access::Write);
        assert_eq!(policy.access(Path::new("/closed/.git/index")), Access::Read);
    }

    #[test]
    fn only_folders_inside_a_root_are_pinned() {
        let policy = policy(&[
            wish("/ws", Action::Write, Origin::Workspace),
            wish("/ws/a", Action::Write, Origin::Flag),
            wish("/ws/a/b/.git", Action::Protect, Origin::GitFolder),
            wish("/home/.config/gh", Action::Hide, Origin::Credentials),
        ]);
        assert!(
            policy
                .pinned_folders()
                .into_iter()
                .eq(["/ws/a", "/ws/a/b"].map(Path::new))
        );
        assert_eq!(policy.roots().count(), 1);
    }

    /// The reference applies every wish on the way down, with no sorting, stack or search.
    #[test]
    fn the_rules_give_what_applying_each_wish_in_turn_gives() {
        const NAMES: [&str; 4] = ["a", "a-b", "a.b", "ab"];
        const ACTIONS: [Action; 4] = [Action::Read, Action::Write, Action::Protect, Action::Hide];
        const ORIGINS: [Origin; 3] = [Origin::Credentials, Origin::UserConfig, Origin::Flag];
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |bound: usize| random.usize(..bound);
        for _ in 0..500 {
            let mut paths: Vec<String> = (0..24)
                .map(|_| {
                    (0..=pick(3))
                        .map(|_| format!("/{}", NAMES[pick(4)]))
                        .collect()
                })
                .collect();
            let asked = paths.split_off(12);
            let mut wishes: Vec<Wish> = paths
                .iter()
                .map(|path| wish(path, ACTIONS[pick(4)], ORIGINS[pick(3)]))
                .collect();
            let policy = policy(&wishes);
            wishes.sort_by_key(|wish| (wish.path.components().count(), wish.origin, wish.action));
            for path in asked.iter().chain(&paths).map(Path::new) {
                let above = wishes.iter().filter(|wish| path.starts_with(&wish.path));
                let expected = above.fold(Access::Read, |access, wish| wish.action.apply(access));
                assert_eq!(policy.access(path), expected, "{path:?} under {wishes:?}");
            }
        }
    }
}
