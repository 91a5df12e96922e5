//! Images with real headers and no real code, for the rules that no compiler here can reach.

use fatlink_device_config::{Capability, Suffix, aspect_by_name};
use fatlink_image_format::{PropertyValue, names};
use fatlink_image_selector::{Choice, Device, Error, Selector};
use fatlink_offload_wrapper::{Code, Compression, Image, Options, Wrapped};

pub const KERNEL: &str = "_ZTS1K";

#[derive(Clone)]
pub struct MadeUp(Image<'static>);

fn elf(kind: u16, machine: u16, abi_version: u8, flags: u32) -> Vec<u8> {
    let mut header = vec![0; 64];
    header[..9].copy_from_slice(&[0x7f, b'E', b'L', b'F', 2, 1, 1, 0, abi_version]);
    header[16..20].copy_from_slice(&[kind.to_le_bytes(), machine.to_le_bytes()].concat());
    header[48..52].copy_from_slice(&flags.to_le_bytes());
    header
}

pub fn with_code(target: &'static str, code: Vec<u8>) -> MadeUp {
    MadeUp(Image::new(target, Code::Bytes(code.into()))).kernels(&[KERNEL])
}

pub fn spirv() -> MadeUp {
    with_code("spir64", [0x0723_0203_u32, 0x0001_0400, 0, 1, 0].map(u32::to_le_bytes).concat())
}

/// `level` counts from 1 for SSE 4.2: 3 is AVX2 and 4 is AVX-512.
pub fn cpu(level: u32) -> MadeUp {
    with_code("spir64_x86_64", elf(0xff04, 62, 0, level))
}

pub fn amd(flags: u32) -> MadeUp {
    with_code("amdgcn", elf(3, 224, 3, flags))
}

pub fn intel(name: &str) -> MadeUp {
    let name = PropertyValue::bytes(format!("intel_gpu_{name}"));
    let image = with_code("spir64_gen", elf(1, 205, 0, 0));
    image.with(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, name)
}

/// `sm_86` is a cubin and `compute_86` is PTX 8.7. Each member's payload is its name.
pub fn fatbin(members: &str) -> MadeUp {
    let member = |name: &str| {
        let Capability { major, minor, suffix } = Capability::parse(name).unwrap();
        let flags = [(Suffix::Exact, 1 << 20), (Suffix::Family, 1 << 21)];
        let flags = flags.iter().find(|it| it.0 == suffix).map_or(0, |it| it.1);
        let kind = if name.starts_with("sm_") { 2 } else { 1 };
        let words = [kind, 48, 16, 0, 0, 0, 8 << 16 | 7, major * 10 + minor, 0, 0, flags, 0];
        [words.map(u32::to_le_bytes).concat(), format!("{name:\0<16}").into_bytes()].concat()
    };
    let body: Vec<u8> = members.split(' ').flat_map(member).collect();
    let header = [0xba55_ed50, 16 << 16 | 1, body.len() as u32, 0].map(u32::to_le_bytes);
    with_code("nvptx64", [header.concat(), body].concat())
}

/// As DPC++ makes it, with both forms.
pub fn nvidia(number: &str) -> MadeUp {
    fatbin(&format!("compute_{number} sm_{number}"))
}

impl MadeUp {
    pub fn kernels(mut self, names: &[&str]) -> Self {
        self.0.symbols = names.iter().map(|&name| name.to_owned()).collect();
        self
    }

    pub fn with(mut self, set: &str, key: &str, value: PropertyValue) -> Self {
        self.0.properties.insert(set, key, value);
        self
    }

    pub fn labelled(self, target: &str) -> Self {
        self.with(names::IMAGE_FACTS, names::TARGET, PropertyValue::bytes(target))
    }

    pub fn needs(self, aspects: &[&str]) -> Self {
        let numbers = aspects.iter().map(|name| {
            fatlink_image_format::Release::DEFAULT
                .aspect_number(aspect_by_name(name).unwrap())
                .unwrap()
        });
        self.with(names::DEVICE_REQUIREMENTS, "aspects", PropertyValue::u32s(numbers))
    }

    pub fn placeholder(self) -> Self {
        self.with(names::IMAGE_FACTS, names::PLACEHOLDER, PropertyValue::U32(1))
    }

    pub fn target_string(mut self, target: &'static str) -> Self {
        self.0.target = target;
        self
    }

    pub fn padded_to(mut self, size: usize) -> Self {
        if let Code::Bytes(code) = &mut self.0.code {
            code.to_mut().resize(size, 0);
        }
        self
    }
}

fn wrap(images: &[MadeUp], options: &Options) -> Vec<u8> {
    let images: Vec<_> = images.iter().map(|image| image.0.clone()).collect();
    let mut object = Vec::new();
    Wrapped::new(&images, options).unwrap().write_object(&mut object).unwrap();
    object
}

pub fn object(images: &[MadeUp]) -> Vec<u8> {
    wrap(images, &Options::default())
}

pub fn compressed_object(images: &[MadeUp]) -> Vec<u8> {
    let compression =
        Compression { threshold: 1, level: 1, ..Compression::new(std::env::temp_dir()) };
    wrap(images, &Options { compression: Some(compression), ..Options::default() })
}

pub fn selector(images: &[MadeUp]) -> Selector {
    Selector::from_bytes("made-up.o", object(images)).unwrap()
}

pub fn device(name: &str) -> Device {
    Device::named(name).unwrap()
}

/// Such as `Jit spir64` or `NoImage`. It must be the same in each link order, compressed or not.
pub fn outcome(images: &[MadeUp], device_name: &str) -> String {
    let device = device(device_name);
    let of = |object: Vec<u8>| {
        let selector = Selector::from_bytes("made-up.o", object).unwrap();
        let answer = selector.select(KERNEL, &device, None);
        assert_eq!(selector.is_compatible(KERNEL, &device, None), answer.is_ok());
        assert_eq!(selector.kernel(KERNEL).unwrap().is_compatible(&device, None), answer.is_ok());
        let best = selector.best(&selector.images(), &device, None);
        let outcome = |it: &Result<Choice, Error>| {
            it.as_ref().map(|it| it.image().clone()).map_err(Error::kind)
        };
        assert_eq!(outcome(&best), outcome(&answer));
        match answer {
            Ok(choice) => format!("{:?} {}", choice.route(), choice.target()),
            Err(error) => format!("{:?}", error.kind()),
        }
    };
    let (expected, mut images) = (of(compressed_object(images)), images.to_vec());
    for _ in 0..2 {
        for _ in 0..images.len() {
            images.rotate_left(1);
            assert_eq!(of(object(&images)), expected, "on {device_name}");
        }
        images.reverse();
    }
    expected
}
