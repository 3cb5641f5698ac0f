//! Gives the Windows executables their manifest, and the Linux one a faster start.

fn main() -> std::io::Result<()> {
    let target = std::env::var("TARGET").unwrap_or_default();
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if target.ends_with("-linux-gnu") && !features.contains("crt-static") {
        // With the unwinder linked in, no run pays to load libgcc_s.
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
    penfold_manifest::embed()
}
