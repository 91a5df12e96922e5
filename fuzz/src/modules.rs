//! The containers of CUDA and HIP, and the host files that hold them.

use fatlink_image_format::fatbin::{self, Fatbin, Packing};
use fatlink_image_format::module::{Container, Module, Role};
use fatlink_image_format::offload_bundle::{self, Bundle};
use fatlink_image_format::{Binary, Modules, kernel_code};

fn read(container: Container) {
    let module = Module {
        container,
        role: Role::Whole,
        offset: 0,
        has_own_section: true,
        records: Vec::new(),
        archive_member: None,
    };
    if let Ok(kernels) = module.kernels() {
        assert_eq!(kernels.len(), module.members().len());
    }
    let _ = kernel_code(module.bytes());
}

/// A member that we compress must give its code back.
pub fn fatbin(input: &[u8]) {
    let Ok(parsed) = Fatbin::parse(input) else { return };
    for member in &parsed.members {
        let _ = (member.options(), fatbin::cubin_member(member.payload(), member.arch));
        for packed in
            [Packing::Lz4, Packing::Zstd].map(|how| member.compress(how, 1)).iter().flatten()
        {
            let copy = fatbin::write([&packed[..]]);
            let copy = Fatbin::parse(&copy).expect("our own fatbin is read");
            assert_eq!(copy.members[0].code().as_deref(), Ok(member.payload()));
        }
    }
    read(Container::Fatbin(parsed));
}

/// Our copy of an entry must give its code back.
pub fn bundle(input: &[u8]) {
    let Ok(parsed) = Bundle::parse(input) else { return };
    if let (Ok(plain), Some(last)) = (parsed.plain(), parsed.entries.last()) {
        let code = &plain[last.range.clone()];
        let copy = offload_bundle::write(&[("id", code)]);
        let copy = offload_bundle::compress(&copy, 2, 1).expect("it is within the limit");
        let copy = Bundle::parse(&copy).expect("our own bundle is read");
        assert!(copy.plain().is_ok_and(|plain| plain[copy.entries[0].range.clone()] == *code));
    }
    read(Container::Bundle(parsed));
}

pub fn host_file(input: &[u8]) {
    let modules = Binary::read(input).and_then(|binary| Modules::find(input, &binary));
    modules.into_iter().flat_map(|modules| modules.all).for_each(|module| read(module.container));
}
