//! Whatever is wrong with an object or archive, pruning it ends in an error or a file, not a panic.

use fatlink_image_format::PropertyValue;
use fatlink_offload_wrapper::{Code, Image, Options, Part, Pruned, Wrapped};

fn object() -> Vec<u8> {
    let images = [("spir64_gen", "gone"), ("spir64", "stays"), ("spir64_gen", "stays")];
    let images = images.map(|(target, code)| {
        let mut image = Image::new(target, Code::Bytes(code.as_bytes().into()));
        image.symbols.push("kernel".into());
        image.properties.insert("set", "key", PropertyValue::bytes(target));
        image
    });
    let mut bytes = Vec::new();
    Wrapped::new(&images, &Options::default()).unwrap().write_object(&mut bytes).unwrap();
    bytes
}

fn archive(object: &[u8]) -> Vec<u8> {
    let header = |name, size| format!("{name:16}{:<32}{size:<10}`\n", 0).into_bytes();
    let index = b"\0\0\0\x01\0\0\0\x4ek\0";
    [b"!<arch>\n", &header("/", index.len())[..], index, &header("x.o/", object.len()), object]
        .concat()
}

/// Whether it was pruned.
fn prune(bytes: &[u8]) -> bool {
    let keep = |part: Part| matches!(part, Part::Image(image) if image.target_string == "spir64");
    let Ok(pruned) = Pruned::new(bytes, keep) else { return false };
    let mut output = Vec::new();
    let written = pruned.write(&mut output).is_ok();
    assert!(!written || output.len() as u64 == pruned.bytes());
    written
}

#[test]
fn any_changed_byte_and_any_cut() {
    let intact = archive(&object());
    assert!(prune(&intact));
    for at in 0..intact.len() {
        prune(&intact[..at]);
        for byte in [0, 0xff, intact[at] ^ 1, intact[at].wrapping_add(8)] {
            let mut damaged = intact.clone();
            damaged[at] = byte;
            prune(&damaged);
        }
    }
}
