//! Gives the Windows executables their manifest, and the Linux one a faster start.

use std::env;

fn main() -> std::io::Result<()> {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let link_with = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    let target = variable("TARGET");
    if target.ends_with("-linux-gnu")
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        // With the unwinder linked in, no run pays to load libgcc_s.
        link_with("-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
    // A linker that the user chose, such as mold, may not read scripts.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_the_usual_linker =
        variable("RUSTC_LINKER").is_empty() && !flags.contains("-ld") && !flags.contains("linker");
    if target.contains("-linux-") && variable("PROFILE") == "release" && has_the_usual_linker {
        println!("cargo::rerun-if-changed=start-up.ld");
        link_with(&format!("-T{}/start-up.ld", variable("CARGO_MANIFEST_DIR")));
    }
    penfold_manifest::embed()
}
