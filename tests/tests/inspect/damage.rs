//! Files with no images, damaged ones and oversized ones.

use fatlink_image_format::{
    Binary, Content, SpecConstants, SpirvModule, embedded_spirv, kernel_code, spirv_fingerprints,
};
use fatlink_tests::{Run, Scratch};
use object::{Object, ObjectSection, ObjectSymbol};
use serde_json::json;

use crate::support::*;

#[test]
fn a_file_with_no_images_says_so() {
    let scratch = Scratch::default();
    scratch.write("empty", "");
    scratch.write("text", "[not a table\n");
    scratch.write("main.c", "int main() {}");
    scratch.command("cc").words("main.c -o plain").succeeds();
    for command in ["inspect", "extract", "check"] {
        for file in ["empty", "text", "plain"] {
            let message = refusal(&scratch, &format!("{command} {file}"));
            assert_holds(&message, &[&format!("{file}: no device images")]);
            assert!(!message.contains("never linked"), "{message}");
        }
    }
    assert_eq!(
        scratch.fatlink().words("inspect plain --json").exits(1).json()["images"],
        json!([])
    );
    scratch.write("t.table", "[Code]\nmain.c\n.\n");
    assert_holds(&refusal(&scratch, "inspect t.table"), &["t.table: line 3", "not a regular file"]);
}

#[test]
fn damage_is_named_by_its_offset() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    let link = "-no-pie -nostdlib -Wl,--unresolved-symbols=ignore-all,-e,0 fat.o -o fat";
    scratch.command("cc").words(link).succeeds();
    let bytes = scratch.read("fat");
    let file = object::File::parse(&*bytes).unwrap();
    let offset_of = |name| {
        let symbol = file.symbol_by_name(name).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        (symbol.address() - section.address() + section.file_range().unwrap().0) as usize
    };
    let images = offset_of(".sycl_offloading.device_images");
    let records = file.section_by_name(".tgtimg").unwrap().file_range().unwrap().0 as usize;
    for (flipped, named, cause) in [
        (images + 62, images + 48, "the code lies outside"),
        (images + 54, images + 48, "the code ends before it starts"),
        (images + 96 + 2, images + 96, "not a SYCL image"),
        (offset_of(".sycl_offloading.descriptor"), records, "no intact descriptor"),
    ] {
        let mut damaged = bytes.clone();
        damaged[flipped] ^= 0x40;
        scratch.write("bad", damaged);
        assert_holds(
            &refusal(&scratch, "inspect bad"),
            &[&format!("bad: offset {named:#x}: {cause}")],
        );
    }
    scratch.write("cut", &bytes[..bytes.len() / 2]);
    assert_holds(&refusal(&scratch, "inspect cut"), &["cut: offset 0x", "cut short"]);
}

/// A zstd frame that states `size` and holds `blocks` runs of 128 KiB.
fn frame_of_zeros(size: u64, blocks: usize) -> Vec<u8> {
    let mut frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0xc0, 0x38][..], &size.to_le_bytes()].concat();
    (1..=blocks).for_each(|block| frame.extend([2 | u8::from(block == blocks), 0, 0x10, 0]));
    frame
}

#[test]
fn decompression_is_capped_for_one_image_and_for_all() {
    let scratch = Scratch::default();
    let message = |frame: Vec<u8>, rows: usize| {
        scratch.write("z", frame);
        scratch.write("t.table", format!("[Code]\n{}", "z\n".repeat(rows)));
        scratch.write("s.table", format!("[Code|Symbols]\n{}", "z|t.table\n".repeat(rows)));
        refusal(&scratch, "extract s.table -o out")
    };
    assert_holds(&message(frame_of_zeros(2 << 30, 16384), 1), &["the limit is 1073741824"]);
    assert_holds(&message(frame_of_zeros(1 << 30, 8192), 17), &["the limit is 17179869184"]);
    assert_holds(
        &message(frame_of_zeros(1 << 17, 16384), 1),
        &["image 0 (z)", "cannot decompress"],
    );
    assert!(!scratch.path("out").exists());
    scratch.write("z", frame_of_zeros(1 << 18, 2));
    assert_eq!(report(&scratch, "s.table")["images"][0]["size"], 1 << 18);
}

/// Whether every reader accepts the bytes.
fn read_everything(bytes: &[u8]) -> bool {
    let code = |code: &[u8]| {
        let is_spirv = Content::identify(code)? == Content::SpirV;
        if let Some(module) = if is_spirv { Some(code) } else { embedded_spirv(code)? } {
            SpirvModule::parse(module)?;
            spirv_fingerprints(module)?;
        }
        kernel_code(code)
    };
    if !Binary::is_host_file(bytes) {
        return code(bytes).is_ok();
    }
    Binary::read(bytes).is_ok_and(|binary| {
        binary.images.iter().all(|image| {
            SpecConstants::from_properties(&image.properties()).is_ok() && image.content().is_ok()
        })
    })
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let scratch = Scratch::default();
    fat_object(&scratch, "-offload-compress");
    scratch.command("cc").words("-shared -nostdlib -fuse-ld=lld fat.o -o fat.so").succeeds();
    scratch.command("ar").words("rc fat.a fat.o").succeeds();
    ocloc(&scratch, "k", "notes", "-device dg1");
    old_ocloc(&scratch, "k", "many", "-device skl,pvc");
    for file in ["fat.a", "fat.so", "k.spv", "notes", "many"] {
        let mut bytes = scratch.read(file);
        assert!(read_everything(&bytes), "{file}");
        let mut refused = 0;
        for at in (0..bytes.len() - 8).step_by(4) {
            let original: [u8; 8] = bytes[at..at + 8].try_into().unwrap();
            for damage in [u64::MAX, u64::from_le_bytes(original) ^ 0x10] {
                bytes[at..at + 8].copy_from_slice(&damage.to_le_bytes());
                refused += usize::from(!read_everything(&bytes));
            }
            bytes[at..at + 8].copy_from_slice(&original);
            read_everything(&bytes[..at]);
        }
        assert!(refused > 20, "{file}: {refused}");
    }
}
