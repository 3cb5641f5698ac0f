//! Real tools beside a hidden login: they start, find no login, and keep their other settings.

use crate::harness::*;

/// Puts files in the home, with `LOGIN` for the secret, and returns a script's output outside and inside.
fn compare(scene: &Scene, files: &[(&str, &str)], script: &str) -> (String, String) {
    for (file, text) in files {
        scene.put(format!("../home/{file}"), text.replace("LOGIN", SECRET));
    }
    let outside = scene.host_sh(script);
    assert!(outside.contains(SECRET), "{outside}");
    let inside = scene.sh("", script).ok();
    assert!(!inside.contains(SECRET), "{inside}");
    (outside, inside)
}

/// The script's output, less the lines that hold a login outside, is the same inside.
fn keeps_its_settings(scene: &Scene, files: &[(&str, &str)], script: &str) {
    let (outside, inside) = compare(scene, files, script);
    let outside = outside.replace(&format!("me:{SECRET}@"), "");
    let expected: Vec<_> = outside
        .lines()
        .filter(|line| !line.contains(SECRET))
        .collect();
    assert_eq!(inside.lines().collect::<Vec<_>>(), expected);
}

#[apply(case)]
fn git_keeps_its_config_and_what_that_includes(scene: &mut Scene) {
    let config = "[user]\n\tname = \"A \\\"B\\\" C\" ; note\n[include]\n\tpath = git/local\n\
        [alias]\n\tl = \"!f() { git log \\\n --format='%h\\t%s' \\\"$@\\\"; }; f\"\n\
        [core]\n\tquotePath\n\tpager =\n[url \"https://me:LOGIN@a.test/\"]\n\tinsteadOf = a:\n";
    let files = [
        (".gitconfig", config),
        (
            ".config/git/config",
            "[user]\nname = first\nemail = a@a.test\n",
        ),
        (
            "git/local",
            "[include]\npath = ~/git/tokens\npath = absent\n[pull]\nrebase = true\n",
        ),
        ("git/tokens", "[github]\ntoken = LOGIN\nuser = me\n"),
    ];
    let script = "git config --list | grep -v ^include; git config --global user.name";
    keeps_its_settings(scene, &files, script);
}

#[apply(case)]
fn pip_keeps_its_indexes(scene: &mut Scene) {
    scene.needs_tool("python3 -m pip --version");
    let text = "[global]\nindex-url = https://me:LOGIN@a.test/simple\ntimeout = 7\n";
    let script = "python3 -m pip config list | grep ^global";
    keeps_its_settings(scene, &[(".config/pip/pip.conf", text)], script);
}

#[apply(case)]
fn gh_starts_and_is_not_logged_in(scene: &mut Scene) {
    scene.needs_tool("gh --version");
    let hosts = "a.test:\n  users:\n    me:\n      oauth_token: LOGIN\n  oauth_token: LOGIN\n  user: me\n  git_protocol: ssh\n";
    let files = [
        (".config/gh/config.yml", "version: \"1\"\neditor: ed\n"),
        (".config/gh/hosts.yml", hosts),
    ];
    let script = "gh config get editor; gh config get -h a.test git_protocol; gh auth token -h a.test || true";
    keeps_its_settings(scene, &files, script);
}

#[apply(case)]
fn bundler_keeps_its_settings(scene: &mut Scene) {
    scene.needs_tool("bundle --version");
    let text = "---\nBUNDLE_JOBS: \"3\"\nBUNDLE_GEMS__A__TEST: \"LOGIN\"\n\
        BUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://m.test/\"\n";
    let script = r#"ruby -rbundler -e 's = Bundler.settings; s.all.grep_v(/^user_/).each { |k| puts [k, s[k]].join(" ") }'"#;
    keeps_its_settings(scene, &[(".bundle/config", text)], script);
}

#[apply(case)]
fn maven_keeps_its_mirror_or_stops(scene: &mut Scene) {
    scene.needs_tool("mvn --version");
    let text = "<settings xmlns='http://maven.apache.org/SETTINGS/1.0.0'><servers><server><id>mine</id>\
        <username>me</username><password>LOGIN</password></server></servers><mirrors><mirror>\
        <id>mine</id><mirrorOf>*</mirrorOf><url>https://m.test/</url></mirror></mirrors></settings>";
    // Java takes the home from the user database.
    let script = r#"cat ~/.m2/settings.xml; MAVEN_OPTS="-Duser.home=$HOME $MAVEN_OPTS" mvn -B --offline a:b:1:c"#;
    let script = format!("({script}) 2>&1 || true");
    let (_, inside) = compare(scene, &[(".m2/settings.xml", text)], &script);
    let expected = match backend() {
        "linux" => "mine (https://m.test/)",
        _ => "Non-readable settings",
    };
    assert!(inside.contains(expected), "{inside}");
}

#[apply(case)]
fn a_tool_that_gets_no_copy_does_not_lose_its_index_in_silence(scene: &mut Scene) {
    let text = format!("index-url = \"https://me:{SECRET}@a.test/simple\"\n");
    scene.put("../home/.config/uv/uv.toml", text);
    let done = scene.sh("", "cat ~/.config/uv/uv.toml");
    match backend() {
        "linux" => assert_eq!(done.ok(), "index-url = \"https://a.test/simple\""),
        _ => drop(done.mentions(&["uv gets no copy", "--read"])),
    }
}

#[apply(case)]
fn a_login_seems_absent_or_its_tool_is_sent_elsewhere(scene: &mut Scene) {
    let script = r#"for file in "${DOCKER_CONFIG:-$HOME/.docker}/config.json" \
        "${HF_TOKEN_PATH:-$HOME/.cache/huggingface/token}"; do cat "$file" 2>&1 || true; done"#;
    let files = [
        (".docker/config.json", "LOGIN"),
        (".cache/huggingface/token", "LOGIN"),
    ];
    let (_, inside) = compare(scene, &files, script);
    assert_eq!(inside.matches("No such file").count(), 2, "{inside}");
}

#[apply(case)]
fn no_command_changes_the_copy_that_the_next_one_gets(scene: &mut Scene) {
    scene.put(
        "../home/.npmrc",
        format!("registry=https://a.test/\n_auth={SECRET}\n"),
    );
    scene.put("../home/.ssh/id", SECRET);
    let file = r#""${npm_config_userconfig:-$HOME/.npmrc}""#;
    let script = format!("! echo fund=true >> {file}; ! ln -sf ~/.ssh/id {file}; echo tried");
    assert_eq!(scene.sh("", &script).ok(), "tried");
    assert_eq!(
        scene.sh("", &format!("cat {file}")).ok(),
        "registry=https://a.test/"
    );
}

#[apply(case)]
fn a_link_in_an_agents_folder_works_and_opens_nothing(scene: &mut Scene) {
    scene.put("../out/skills/run.py", "skill");
    scene.put("../home/.ssh/id", SECRET);
    scene.mkdir("../home/.codex");
    scene.link("../../out/skills", "../home/.codex/skills");
    scene.link("../.ssh", "../home/.codex/plugins");
    let script = "cat ~/.codex/skills/run.py; ! cat ~/.codex/plugins/id ~/.ssh/id";
    assert_eq!(scene.sh("", script).ok(), "skill");
}

#[apply(case)]
fn a_worktree_reads_the_env_file_of_its_own_repository_alone(scene: &mut Scene) {
    scene.host_sh(
        "git init -q . && git -c user.name=a -c user.email=a@a.test commit -qm a --allow-empty
         git worktree add -q ../tree && git init -q ../out && echo ours > .env
         ln -s ../ws/.env ../tree/.env && ln -s ../out/.env ../tree/.env.local",
    );
    scene.put("../out/.env", SECRET);
    assert_eq!(scene.sh("", "cat .env").ok(), "ours");
    scene.cd("../tree");
    assert_eq!(scene.sh("", "cat .env; ! cat .env.local").ok(), "ours");
}

#[apply(case)]
fn why_says_what_a_command_gets_in_place_of_a_login(scene: &mut Scene) {
    scene.put("../home/.npmrc", format!("fund=false\n_auth={SECRET}\n"));
    scene.put("../home/.docker/config.json", SECRET);
    let why = |file: &str| scene.cli(("why read", format!("../home/{file}")));
    let (copied, absent) = (why(".npmrc"), why(".docker/config.json"));
    if backend() == "linux" {
        copied.exits(1).prints(&["shows in its place"]);
        absent.exits(1).prints(&["seems not to exist"]);
    } else {
        let copy = scene.sh("", "echo $npm_config_userconfig").ok();
        copied.exits(1).prints(&[&copy]);
        assert!(!absent.exits(1).stdout.contains("seems"), "{absent}");
    }
}
