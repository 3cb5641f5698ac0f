//! Links an `asInvoker`, long-path-aware manifest into a package's Windows executables.
//!
//! Without one, Windows may take an executable for an installer and ask for elevation.

#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::{env, fs, io};

const MANIFEST: &[u8] = include_bytes!("penfold.manifest");

/// To be called by a build script. It covers the package's own programs, tests and examples, and
/// nothing that depends on the package. For other systems it does nothing.
pub fn embed() -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "windows" {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    if variable("CARGO_CFG_TARGET_ENV") == "msvc" {
        let file = folder.join("penfold.manifest");
        println!("cargo::rustc-link-arg=/MANIFEST:EMBED");
        println!("cargo::rustc-link-arg=/MANIFESTINPUT:{}", file.display());
        return fs::write(file, MANIFEST);
    }
    let file = folder.join("manifest.o");
    println!("cargo::rustc-link-arg={}", file.display());
    fs::write(file, object_file(&variable("CARGO_CFG_TARGET_ARCH"))?)
}

/// GNU ld takes a resource only as a COFF object, and rustup's toolchain has no `windres` to make
/// one. The layout is that of Microsoft's "PE Format", with one section, relocation and symbol.
fn object_file(architecture: &str) -> io::Result<Vec<u8>> {
    const HEADERS: u32 = 60;
    const DATA_ENTRY: u32 = 72;
    const SUBDIRECTORY: u32 = 1 << 31;
    const RT_MANIFEST: u32 = 24;
    const ENGLISH: u32 = 1033;
    const READABLE_DATA: u32 = 0x4030_0040;
    let words = |words: &[u32]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<u8>>()
    };

    // The machine, and its relocation for an address relative to the image.
    let (machine, relative_address) = match architecture {
        "x86_64" => (0x8664, 3),
        "aarch64" => (0xAA64, 2),
        other => {
            return Err(io::Error::other(format!(
                "penfold does not build for Windows on {other}"
            )));
        }
    };
    let size = u32::try_from(MANIFEST.len()).map_err(io::Error::other)?;
    let directory = |id, target| words(&[0, 0, 0, 1 << 16, id, target]);
    let section = [
        directory(RT_MANIFEST, SUBDIRECTORY | 24),
        directory(1, SUBDIRECTORY | 48),
        directory(ENGLISH, DATA_ENTRY),
        words(&[DATA_ENTRY + 16, size, 0, 0]),
        MANIFEST.to_vec(),
    ];
    let (name, section_size) = (b".rsrc\0\0\0".to_vec(), DATA_ENTRY + 16 + size);
    let relocation = [words(&[DATA_ENTRY, 0]), vec![relative_address, 0]].concat();
    let symbol = [name.clone(), words(&[0, 1]), vec![3, 0]].concat();
    let file_header = words(&[machine | 1 << 16, 0, HEADERS + section_size + 10, 1, 0]);
    let section_header = [
        name,
        words(&[
            0,
            0,
            section_size,
            HEADERS,
            HEADERS + section_size,
            0,
            1,
            READABLE_DATA,
        ]),
    ];
    let empty_string_table = words(&[4]);
    Ok([
        file_header,
        section_header.concat(),
        section.concat(),
        relocation,
        symbol,
        empty_string_table,
    ]
    .concat())
}
