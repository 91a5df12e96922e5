//! The readers and writers of fatbins and offload bundles.

use std::fs;

use fatlink_image_format::fatbin::{self, Fatbin, Kind, Packing};
use fatlink_image_format::module::Container;
use fatlink_image_format::offload_bundle::{self, Bundle};
use fatlink_image_format::{Binary, Content, Modules};
use fatlink_tests::cuda::{clang_hip, fixture, nvidia_tool};
use fatlink_tests::{Run, Scratch};

use crate::{CODES, cuda_object, cuobjdump};

fn modules(bytes: &[u8]) -> Modules<'_> {
    Modules::find(bytes, &Binary::read(bytes).unwrap()).unwrap()
}

fn only_fatbin(bytes: &[u8]) -> Fatbin<'_> {
    Fatbin::parse(modules(bytes).all[0].bytes()).unwrap()
}

#[test]
fn members_in_either_compression_hold_the_code_and_the_kernels_that_cuobjdump_finds() {
    let scratch = Scratch::default();
    for (mode, packing) in [("speed", Packing::Lz4), ("size", Packing::Zstd)] {
        let flags = format!("-DTABLE=table -Xfatbin -compress-all --compress-mode={mode}");
        let object = cuda_object(CODES, &flags);
        let listed = cuobjdump(&scratch, "-xelf all", &object);
        let cubins = listed.lines().map(|line| scratch.read(line.rsplit(' ').next().unwrap()));
        let bytes = fs::read(&object).unwrap();
        let members = only_fatbin(&bytes).members;
        assert!(members.iter().all(|member| member.packing == Some(packing)));
        let ours = members.iter().filter(|member| member.kind == Kind::Cubin);
        assert!(ours.map(|member| member.code().unwrap().into_owned()).eq(cubins));

        for (member, names) in members.iter().zip(modules(&bytes).all[0].kernels().unwrap()) {
            let mut names = names.unwrap().to_vec();
            names.sort();
            let mut expected = vec!["_Z4fillIiEvPT_", "from_ampere", "step"];
            expected.retain(|&name| name != "from_ampere" || member.arch.major >= 8);
            assert_eq!(names, expected, "{}", member.arch);
        }
    }
}

#[test]
fn cuobjdump_reads_the_members_that_we_compress_and_fatbinary_frames_a_cubin_as_we_do() {
    let scratch = Scratch::default();
    let object = cuda_object(CODES, crate::PLAIN);
    let bytes = fs::read(&object).unwrap();
    let members = only_fatbin(&bytes).members;
    let dump =
        |file: &std::path::Path| cuobjdump(&scratch, "-elf -ptx", file).replace("compressed\n", "");
    for packing in [Packing::Lz4, Packing::Zstd] {
        let packed =
            Vec::from_iter(members.iter().map(|member| member.compress(packing, 3).unwrap()));
        let copy = scratch.write("copy.fatbin", fatbin::write(packed.iter().map(Vec::as_slice)));
        assert_eq!(dump(&copy), dump(&object));
    }
    for member in members.iter().filter(|member| member.kind == Kind::Cubin) {
        scratch.write("one.cubin", member.payload());
        let number = member.arch.to_string().replace("sm_", "");
        let flags = format!("-64 --create one.fatbin --image3=kind=elf,sm={number},file=one.cubin");
        nvidia_tool("fatbinary").current_dir(scratch.root()).words(&flags).succeeds();
        let ours = fatbin::cubin_member(member.payload(), member.arch).unwrap();
        assert!(fatbin::write([&ours[..]]) == scratch.read("one.fatbin"), "{}", member.arch);
        let Ok(Content::Nvidia { members: alone, .. }) = Content::identify(member.payload()) else {
            panic!("a cubin is NVIDIA's");
        };
        assert_eq!(alone[0].arch.to_string(), member.arch.to_string().replace('f', ""));
    }
}

#[test]
fn a_bundle_is_written_as_clang_writes_it_and_its_bundler_reads_our_compression() {
    let scratch = Scratch::default();
    let flags = "--offload-arch=gfx90a:xnack+,gfx11-generic --offload-compress";
    let bytes = fs::read(clang_hip(flags, &fixture("kernels.cu"))).unwrap();
    let module = modules(&bytes).all.remove(0);
    let Container::Bundle(bundle) = &module.container else { panic!("HIP has bundles") };
    let plain = bundle.plain().unwrap();
    let entries = bundle.entries.iter().map(|entry| (&*entry.id, &plain[entry.range.clone()]));
    let entries = Vec::from_iter(entries);
    assert!(offload_bundle::write(&entries) == *plain);
    let counts = module.kernels().unwrap().into_iter().map(|names| names.map(|names| names.len()));
    assert!(counts.eq([None, Some(3), Some(3)]));

    let (id, code) = entries[2];
    for version in 1..=3 {
        let ours = offload_bundle::compress(&plain, version, 3).unwrap();
        assert_eq!(Bundle::parse(&[&ours[..], b"more"].concat()).unwrap().bytes, ours);
        scratch.write("ours", ours);
        let flags =
            format!("--unbundle --type=o --verbose --input=ours --output=code --targets={id}");
        let ran = scratch.command("clang-offload-bundler-22").words(&flags).succeeds();
        assert!(ran.stderr.contains("Hashes match: Yes"), "{}", ran.stderr);
        assert!(scratch.read("code") == code);
    }
}
