//! Real package managers, offline and with no flags, on what the user has already fetched.

use std::env;
use std::path::Path;

use crate::harness::linux::needs_namespaces;
use crate::harness::*;

/// Runs a script in the sandbox, and demands that it succeeds and leaves the user's home as it was.
#[track_caller]
fn works(scene: &Scene, script: &str) -> Done {
    let listing = "cd; find . -path ./.local -prune -o -type f -exec cksum {} + | sort";
    let before = scene.host_sh(listing);
    let done = scene.sh("", script);
    done.exits(0);
    assert_eq!(scene.host_sh(listing), before);
    done
}

/// Packs the files below a folder of `out`.
fn zip(scene: &Scene, folder: &str, archive: &str) {
    scene.needs_tool("python3 --version");
    let script = "import sys, zipfile, pathlib
with zipfile.ZipFile(sys.argv[2], 'w') as archive:
    for file in filter(pathlib.Path.is_file, pathlib.Path(sys.argv[1]).rglob('*')):
        archive.write(file, file.relative_to(sys.argv[1]))";
    scene.host(["python3", "-c", script, folder, archive]);
}

fn pack_a_node_package(scene: &mut Scene) {
    scene.set("npm_config_update_notifier", "false");
    scene.put(
        "../out/package/package.json",
        r#"{"name": "p", "version": "1.0.0"}"#,
    );
    scene.host_sh("cd ../out; tar czf p.tgz package");
}

#[apply(case)]
fn cargo_builds_from_a_registry_and_a_repository_that_are_gone(scene: &mut Scene) {
    // Rustup's proxies need the real home.
    let toolchain = Path::new(env!("CARGO")).with_file_name("");
    let path = env::var("PATH").unwrap_or_default();
    scene.set(
        "PATH",
        format!("{}:/usr/bin:/bin:{path}", toolchain.display()),
    );
    for tool in ["cargo", "git", "python3"] {
        scene.needs_tool((tool, "--version"));
    }
    let (port, out) = (free_port(), scene.shown("../out"));
    let manifest =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    for (name, folder) in [("leaf", "leaf-1.0.0"), ("twig", "twig")] {
        scene.put(format!("../out/{folder}/Cargo.toml"), manifest(name));
        scene.put(
            format!("../out/{folder}/src/lib.rs"),
            "pub const N: u8 = 1;",
        );
    }
    let sum = scene.host_sh("cd ../out; tar czf leaf.crate leaf-1.0.0; sha256sum leaf.crate");
    let entry = serde_json::json!({"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum[..64]});
    scene.put("../out/le/af/leaf", entry.to_string());
    let url = format!("http://127.0.0.1:{port}");
    scene.put(
        "../out/config.json",
        format!(r#"{{"dl": "{url}/{{crate}}.crate"}}"#),
    );
    scene.put(
        "../home/.cargo/config.toml",
        format!("registries.own.index = 'sparse+{url}/'"),
    );
    let needs =
        format!("leaf = {{ version = '1', registry = 'own' }}\ntwig.git = 'file://{out}/twig'");
    scene.put(
        "Cargo.toml",
        format!("{}[dependencies]\n{needs}", manifest("w")),
    );
    scene.put("src/lib.rs", "pub const N: u8 = leaf::N + twig::N;");
    scene.host_sh("cd ../out/twig; git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a");

    let mut server = Running::start(
        &mut scene.command(("python3 -u -m http.server -b 127.0.0.1 -d ../out", port)),
    );
    server.expect("Serving");
    scene.host("cargo fetch");
    server.kill();
    scene.remove("../out/twig");
    scene.put(
        "../home/.cargo/credentials.toml",
        format!("registries.own.token = '{SECRET}'"),
    );
    works(scene, "cargo check");
    scene.put("src/main.rs", "fn main() {}");
    let installed = scene.sh("", "cargo install --offline --debug --path .");
    installed
        .exits(101)
        .mentions(&[&scene.shown("../home/.cargo")]);
}

#[apply(case)]
fn npm_installs_from_the_users_cache(scene: &mut Scene) {
    scene.needs_tool("npm --version");
    pack_a_node_package(scene);
    scene.put("package.json", "{}");
    scene.host_sh("npm install --offline ../out/p.tgz; rm -r node_modules ../out/p.tgz");
    works(scene, "npm ci --offline");
    assert!(scene.has("node_modules/p/package.json"));
}

#[apply(case)]
fn npm_installs_from_a_cache_that_a_hidden_npmrc_names(scene: &mut Scene) {
    scene.needs_tool("npm --version");
    pack_a_node_package(scene);
    scene.put("package.json", "{}");
    scene.put("../home/.npmrc", "cache=~/elsewhere\n");
    scene.host_sh("npm install --offline ../out/p.tgz; rm -r node_modules ../out/p.tgz");
    works(scene, "npm ci --offline");
}

#[apply(case)]
fn npm_installs_although_it_is_pointed_at_a_closed_folder(scene: &mut Scene) {
    scene.needs_tool("npm --version");
    pack_a_node_package(scene);
    scene.put("package.json", "{}");
    scene.mkdir("../home/.npm");
    scene.put(".npmrc", "cache=../out\n");
    works(scene, "npm install --offline ../out/p.tgz");
    scene.set("NPM_CONFIG_CACHE", scene.path("../out/absent"));
    works(scene, "npm cache add --offline ../out/p.tgz");
    assert_eq!(scene.names("../out"), ["keep", "p.tgz", "package"]);
}

#[apply(case)]
fn npm_keeps_the_registry_of_a_hidden_npmrc_and_not_its_token(scene: &mut Scene) {
    scene.needs_tool("npm --version");
    let settings = format!("registry=https://npm.test/\n//npm.test/:_authToken={SECRET}\n");
    scene.put("../home/.npmrc", settings);
    let script = "npm config get registry; cat ${npm_config_userconfig:-~/.npmrc}";
    assert_eq!(
        works(scene, script).ok(),
        "https://npm.test/\nregistry=https://npm.test/"
    );
}

#[apply(case)]
fn yarn_runs_beside_its_hidden_settings(scene: &mut Scene) {
    needs_namespaces();
    scene.needs_tool("yarn --version");
    scene.put("../home/.npmrc", format!("_authToken={SECRET}"));
    scene.put("../home/.yarnrc.yml", format!("npmAuthToken: {SECRET}"));
    scene.put("package.json", "{}");
    works(scene, "yarn install");
    assert!(scene.has("yarn.lock"));
}

#[apply(case)]
fn pnpm_makes_no_store_in_the_workspace(scene: &mut Scene) {
    scene.needs_tool("pnpm --version");
    pack_a_node_package(scene);
    scene.put("web/package.json", "{}");
    works(scene, "cd web; pnpm add --offline ../../out/p.tgz");
    assert!(scene.has("web/node_modules/p/package.json"));
    assert_eq!(scene.host_sh("find . -name .pnpm-store"), "");
}

#[apply(case)]
fn uv_installs_with_no_warning(scene: &mut Scene) {
    scene.needs_tool("uv --version");
    for (file, contents) in [
        ("p.py", "print('imported')"),
        (
            "p-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: p\nVersion: 1\n",
        ),
        (
            "p-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        ),
        ("p-1.dist-info/RECORD", ""),
    ] {
        scene.put(format!("../out/p/{file}"), contents);
    }
    zip(scene, "../out/p", "../out/p-1-py3-none-any.whl");
    scene.host("uv venv");
    let script = "uv pip install --offline ../out/*.whl 2>&1; .venv/bin/python -m p";
    let printed = works(scene, script).ok();
    assert!(
        printed.ends_with("imported") && !printed.contains("warning"),
        "{printed}"
    );
}

#[apply(case)]
fn uv_lists_its_tools_although_their_folder_is_read_only(scene: &mut Scene) {
    scene.needs_tool("uv --version");
    scene.put("../home/.local/share/uv/tools/.lock", "");
    works(scene, "uv tool list");
}

#[apply(case)]
fn dotnet_restores_on_its_first_run_and_then_without_the_feed(scene: &mut Scene) {
    needs_namespaces();
    scene.set("DOTNET_CLI_TELEMETRY_OPTOUT", "1");
    scene.set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    scene.needs_tool("dotnet --list-sdks");
    let version = scene.host("dotnet --list-sdks");
    let major = version.lines().last().unwrap().split('.').next().unwrap();
    let metadata =
        "<id>leaf</id><version>1.0.0</version><authors>a</authors><description>d</description>";
    scene.put(
        "../out/p/leaf.nuspec",
        format!("<package><metadata>{metadata}</metadata></package>"),
    );
    scene.mkdir("../out/feed");
    zip(scene, "../out/p", "../out/feed/leaf.1.0.0.nupkg");
    let feed = scene.shown("../out/feed");
    scene.put(
        "../home/.nuget/NuGet/NuGet.Config",
        format!("<configuration><packageSources><clear/><add key='own' value='{feed}'/></packageSources></configuration>"),
    );
    scene.put(
        "w.csproj",
        format!(
            "<Project Sdk='Microsoft.NET.Sdk'>
            <PropertyGroup><TargetFramework>net{major}.0</TargetFramework></PropertyGroup>
            <ItemGroup><PackageReference Include='leaf' Version='1.0.0'/></ItemGroup></Project>"
        ),
    );
    works(scene, "dotnet restore");
    scene.host_sh("rm -r obj ../out/feed/*");
    works(scene, "dotnet restore");
}

#[apply(case)]
fn bundler_installs_on_its_first_run_and_keeps_the_gem(scene: &mut Scene) {
    scene.needs_tool("bundle --version");
    scene.put("../out/lib/leaf.rb", "puts 'required'");
    let fields = "s.summary = 's'; s.authors = ['a']; s.files = ['lib/leaf.rb']";
    scene.put(
        "../out/leaf.gemspec",
        format!("Gem::Specification.new('leaf', '1') {{ |s| {fields} }}"),
    );
    scene.put("Gemfile", "source 'http://127.0.0.1:1'\ngem 'leaf'");
    scene.mkdir("vendor/cache");
    scene.host_sh("cd ../out; gem build leaf.gemspec -o ../ws/vendor/cache/leaf-1.gem");
    let printed = works(scene, "bundle install --local 2>&1").ok();
    assert!(!printed.contains("not writable"), "{printed}");
    scene.remove("vendor");
    assert_eq!(
        works(scene, "bundle exec ruby -e 'require %q(leaf)'").ok(),
        "required"
    );
}

#[apply(case)]
fn pip_finds_a_cache_that_it_can_write(scene: &mut Scene) {
    scene.needs_tool("python3 -m pip --version");
    scene.mkdir("../home/.cache/pip");
    works(
        scene,
        "cache=$(python3 -m pip cache dir); mkdir -p $cache/http",
    );
    assert_eq!(scene.names("../home/.cache/pip"), [""; 0]);
}

#[apply(case)]
fn go_builds_from_a_proxy_that_is_gone(scene: &mut Scene) {
    scene.needs_tool("go version");
    let module = "module a.test/leaf\n";
    scene.put(
        "../out/files/a.test/leaf@v1.0.0/leaf.go",
        "package leaf\nconst N = 1\n",
    );
    scene.put("../out/proxy/a.test/leaf/@v/v1.0.0.mod", module);
    scene.put(
        "../out/proxy/a.test/leaf/@v/v1.0.0.info",
        r#"{"Version": "v1.0.0"}"#,
    );
    zip(
        scene,
        "../out/files",
        "../out/proxy/a.test/leaf/@v/v1.0.0.zip",
    );
    scene.put("go.mod", "module w\ngo 1.20\nrequire a.test/leaf v1.0.0\n");
    scene.put(
        "w.go",
        "package w\nimport \"a.test/leaf\"\nconst N = leaf.N\n",
    );
    let (proxy, modules) = (scene.shown("../out/proxy"), scene.shown("../home/modules"));
    let settings = format!("GOPROXY=file://{proxy}\nGOSUMDB=off\nGOMODCACHE={modules}\n");
    scene.put("../home/.config/go/env", settings);
    // Go's telemetry would go on writing to the home folder in the background.
    scene.put("../home/.config/go/telemetry/mode", "off");
    scene.host("go mod tidy");
    scene.remove("../out/proxy");
    works(scene, "go build");
}

#[apply(case)]
fn maven_finds_a_parent_in_the_users_repository(scene: &mut Scene) {
    scene.needs_tool("mvn --version");
    if backend() != "linux" && scene.host("mvn --version").contains("Maven 3.8") {
        skip("reading through needs Maven 3.9");
    }
    let pom = |body: &str| format!("<project><modelVersion>4.0.0</modelVersion>{body}</project>");
    let parent = "<groupId>g</groupId><artifactId>p</artifactId><version>1</version>";
    let stored = pom(&format!("{parent}<packaging>pom</packaging>"));
    scene.put("../home/.m2/repository/g/p/1/p-1.pom", stored);
    scene.put(
        "pom.xml",
        pom(&format!(
            "<parent>{parent}</parent><artifactId>w</artifactId>"
        )),
    );
    works(scene, "mvn --offline --batch-mode validate");
}

#[apply(case)]
fn java_makes_a_temp_file(scene: &mut Scene) {
    scene.needs_tool("javac -version");
    let body = r#"System.out.print(java.io.File.createTempFile("made", null).delete());"#;
    let source =
        format!("class T {{ public static void main(String[] a) throws Exception {{ {body} }} }}");
    scene.put("T.java", source);
    assert_eq!(works(scene, "java T.java").ok(), "true");
}
