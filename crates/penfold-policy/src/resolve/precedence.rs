//! Which of the requested rules wins at each path.

use super::draft::RuleRequest;
use crate::{Access, Action, Object, Origin, Placeholder, Rule, paths};

/// The most specific path wins, and at one path the requests apply in the order of their origins.
pub(super) fn decide(mut requests: Vec<RuleRequest>) -> Vec<Rule> {
    // The order of texts is far cheaper, and leaves the sort below only a few runs to merge.
    requests.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    requests.sort_by(|a, b| {
        paths::compare(&a.path, &b.path).then((a.origin, a.action).cmp(&(b.origin, b.action)))
    });
    let mut rules: Vec<Rule> = Vec::new();
    let mut enclosing: Vec<usize> = Vec::new();
    for group in requests.chunk_by(|a, b| paths::same(&a.path, &b.path)) {
        let is_outside = |index: &mut usize| !paths::contains(&rules[*index].path, &group[0].path);
        while enclosing.pop_if(is_outside).is_some() {}
        // What is hidden and absent could be made, and with it a name below that must not be.
        if group.iter().any(|request| request.placeholder.is_some()) {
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

fn decide_one(group: &[RuleRequest], outer: Option<&Rule>) -> Option<Rule> {
    let surrounding = outer.map_or(Access::Read, |rule| rule.access);
    let is_restricted = outer.is_some_and(|rule| rule.action >= Action::Protect);
    let (mut access, mut deciding) = (surrounding, None);
    for request in group {
        // `--git-write` opens git folders, not whatever else keeps them closed.
        if request.origin == Origin::GitWrite && (is_restricted || surrounding == Access::Write) {
            continue;
        }
        let after = request.action.apply(access);
        // An explicit rule that changes nothing here may still matter to a backend, and to `why`.
        let is_worth_keeping = request.action == Action::Write
            || (request.origin.is_explicit()
                && after != Access::Write
                && request.action.apply(Access::Read) == after);
        if after != access || is_worth_keeping {
            (access, deciding) = (after, Some(request));
        }
    }
    let request = deciding?;
    let needs_an_object = surrounding == Access::Write && access != Access::Write;
    Some(Rule {
        path: request.path.clone(),
        action: request.action,
        origin: request.origin,
        access,
        surrounding,
        object: request.object,
        id: request.id,
        placeholder: group
            .iter()
            .find_map(|request| request.placeholder)
            .filter(|_| needs_an_object),
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Policy;

    fn request(path: &str, action: Action, origin: Origin) -> RuleRequest {
        RuleRequest::new(path.as_ref(), Object::Folder, action, origin)
    }

    fn policy(requests: &[RuleRequest]) -> Policy {
        Policy {
            rules: decide(requests.to_vec()),
            ..Policy::default()
        }
    }

    #[test]
    fn protect_never_reveals_and_read_never_tightens() {
        let policy = policy(&[
            request("/ws", Action::Write, Origin::Workspace),
            request("/ws/open", Action::Read, Origin::Flag),
            request("/key", Action::Hide, Origin::Credentials),
            request("/key", Action::Protect, Origin::Flag),
            request("/key/inner", Action::Protect, Origin::WorkspaceConfig),
        ]);
        assert_eq!(policy.access(Path::new("/ws/open/f")), Access::Write);
        assert_eq!(policy.access(Path::new("/key/inner")), Access::None);
    }

    #[test]
    fn git_write_opens_nothing_that_another_rule_closed() {
        let policy = policy(&[
            request("/open/.git", Action::Write, Origin::GitWrite),
            request("/closed", Action::Protect, Origin::Flag),
            request("/closed/.git", Action::Write, Origin::GitWrite),
        ]);
        assert_eq!(policy.access(Path::new("/open/.git/index")), Access::Write);
        assert_eq!(policy.access(Path::new("/closed/.git/index")), Access::Read);
    }

    #[test]
    fn only_folders_inside_a_root_are_pinned() {
        let policy = policy(&[
            request("/ws", Action::Write, Origin::Workspace),
            request("/ws/a", Action::Write, Origin::Flag),
            request("/ws/a/b/.git", Action::Protect, Origin::GitFolder),
            request("/home/.config/gh", Action::Hide, Origin::Credentials),
        ]);
        assert!(
            policy
                .pinned_folders()
                .into_iter()
                .eq(["/ws/a", "/ws/a/b"].map(Path::new))
        );
        assert_eq!(policy.roots().count(), 1);
    }

    /// The reference applies every request on the way down, with no sorting, stack or search.
    #[test]
    fn the_rules_give_what_applying_each_request_in_turn_gives() {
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
            let mut requests: Vec<RuleRequest> = paths
                .iter()
                .map(|path| request(path, ACTIONS[pick(4)], ORIGINS[pick(3)]))
                .collect();
            let policy = policy(&requests);
            requests.sort_by_key(|request| {
                (
                    request.path.components().count(),
                    request.origin,
                    request.action,
                )
            });
            for path in asked.iter().chain(&paths).map(Path::new) {
                let above = requests
                    .iter()
                    .filter(|request| path.starts_with(&request.path));
                let expected =
                    above.fold(Access::Read, |access, request| request.action.apply(access));
                assert_eq!(policy.access(path), expected, "{path:?} under {requests:?}");
            }
        }
    }
}
