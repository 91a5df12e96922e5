//! Keeps `include/fatlink.h` in step with the code. `FATLINK_BLESS=1` writes it anew.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_what_cbindgen_writes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header = root.join("include/fatlink.h");
    if env::var_os("FATLINK_BLESS").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    let stale = "include/fatlink.h is stale; run this test with FATLINK_BLESS=1";
    assert!(fs::read(header).unwrap() == generated, "{stale}");
}
