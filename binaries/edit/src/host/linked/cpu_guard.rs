//! A few instructions that hide CPU images from the runtime, on a processor that lacks their
//! instruction set. The runtime would take them on any processor, and then fail.
//!
//! The loader calls the guard while it relocates the file, and so before the images are registered.
//! The guard hides them by overwriting their target string.

use fatlink_image_format::CpuIsa;

/// The registers that `cpuid` and `xgetbv` fill, by their numbers in instructions.
#[derive(Clone, Copy)]
enum Register {
    Eax = 0,
    Ecx = 1,
    Edx = 2,
    Ebx = 3,
}

/// One thing that the processor must say.
#[derive(Clone, Copy)]
enum Check {
    /// `cpuid` has this leaf.
    Leaf(u8),
    /// For a leaf and subleaf of `cpuid`, these bits are set.
    Has([u32; 2], Register, &'static [u32]),
    /// Likewise, but they are clear.
    Lacks([u32; 2], Register, &'static [u32]),
    /// The system saves these parts of the processor's state.
    Saves(&'static [u32]),
}

const BASIC: [u32; 2] = [1, 0];
const EXTENDED: [u32; 2] = [7, 0];
const AMX_TILE: u32 = 24;

/// What each level adds to those before it. The bits are in Intel's manual, under CPUID.
const LEVELS: [(CpuIsa, &[Check]); 8] = {
    use Check::{Has, Leaf, Saves};
    use Register::{Eax, Ebx, Ecx, Edx};
    [
        // OSXSAVE, which allows `xgetbv`, and AVX.
        (CpuIsa::Avx, &[Has(BASIC, Ecx, &[27, 28]), Saves(&[1, 2])]),
        // FMA, MOVBE and F16C; BMI1, AVX2 and BMI2.
        (CpuIsa::Avx2, &[Has(BASIC, Ecx, &[12, 22, 29]), Leaf(7), Has(EXTENDED, Ebx, &[3, 5, 8])]),
        // F, DQ, CD, BW and VL.
        (CpuIsa::Avx512, &[Has(EXTENDED, Ebx, &[16, 17, 28, 30, 31]), Saves(&[5, 6, 7])]),
        // VNNI.
        (CpuIsa::CascadeLake, &[Has(EXTENDED, Ecx, &[11])]),
        // IFMA; VBMI, VBMI2, GFNI, VAES, VPCLMULQDQ, BITALG and VPOPCNTDQ.
        (
            CpuIsa::IceLakeClient,
            &[Has(EXTENDED, Ebx, &[21]), Has(EXTENDED, Ecx, &[1, 6, 8, 9, 10, 12, 14])],
        ),
        // CLWB.
        (CpuIsa::IceLakeServer, &[Has(EXTENDED, Ebx, &[24])]),
        // AMX-BF16, AVX512-FP16, AMX-TILE and AMX-INT8.
        (CpuIsa::SapphireRapids, &[Has(EXTENDED, Edx, &[22, 23, AMX_TILE, 25])]),
        // AMX-FP16.
        (CpuIsa::GraniteRapids, &[Has([7, 1], Eax, &[21])]),
    ]
};

/// Where in [`code`] the loader calls it.
pub const ENTRY: u64 = 12;

/// The guard for images that need `isa`, which is of a known level. It is to stand at `address`,
/// and their target string, of at least four characters, at `target`. `None` if that is too far.
pub fn code(isa: CpuIsa, address: u64, target: u64) -> Option<Vec<u8>> {
    const STORE_BYTES: u64 = 10;
    const RETURN: [u8; 2] = [0x5b, 0xc3]; // pop rbx; ret
    let distance = i32::try_from(target.wrapping_sub(address + STORE_BYTES) as i64).ok()?;
    // Each check that fails jumps back to here: mov dword [rip + distance], "off"
    let mut code = [&[0xc7, 0x05][..], &distance.to_le_bytes(), b"off\0", &RETURN].concat();
    code.extend([0xf3, 0x0f, 0x1e, 0xfa, 0x53]); // endbr64; push rbx

    let levels = LEVELS.iter().filter(|(level, _)| *level <= isa);
    let mut checks = Vec::from_iter(levels.flat_map(|(_, checks)| checks.iter().copied()));
    if isa == CpuIsa::IceLakeServer {
        // WBNOINVD tells it from Tiger Lake, which has CLWB too.
        checks.push(Check::Has([0x8000_0008, 0], Register::Ebx, &[9]));
        // The driver takes such code on no later processor.
        checks.push(Check::Lacks(EXTENDED, Register::Edx, &[AMX_TILE]));
    }
    checks.into_iter().for_each(|check| check.emit(&mut code));
    code.extend(RETURN);
    Some(code)
}

impl Check {
    fn emit(self, code: &mut Vec<u8>) {
        const IF_BELOW: u8 = 0x82;
        const IF_NOT_ZERO: u8 = 0x85;
        let cpuid = |code: &mut Vec<u8>, [leaf, subleaf]: [u32; 2]| {
            code.push(0xb8); // mov eax, leaf
            code.extend(leaf.to_le_bytes());
            code.push(0xb9); // mov ecx, subleaf
            code.extend(subleaf.to_le_bytes());
            code.extend([0x0f, 0xa2]); // cpuid
        };
        let invert = |code: &mut Vec<u8>, register| code.extend([0xf7, 0xd0 + register as u8]);
        let test = |code: &mut Vec<u8>, register, bits: &[u32]| {
            code.extend([0xf7, 0xc0 + register as u8]);
            code.extend(bits.iter().map(|bit| 1_u32 << bit).sum::<u32>().to_le_bytes());
            IF_NOT_ZERO
        };
        let failure = match self {
            Self::Leaf(leaf) => {
                cpuid(code, [0, 0]);
                code.extend([0x83, 0xf8, leaf]); // cmp eax, leaf
                IF_BELOW
            }
            Self::Has(leaf, register, bits) => {
                cpuid(code, leaf);
                invert(code, register);
                test(code, register, bits)
            }
            Self::Lacks(leaf, register, bits) => {
                cpuid(code, leaf);
                test(code, register, bits)
            }
            Self::Saves(bits) => {
                code.extend([0x31, 0xc9, 0x0f, 0x01, 0xd0]); // xor ecx, ecx; xgetbv
                invert(code, Register::Eax);
                test(code, Register::Eax, bits)
            }
        };
        code.extend([0x0f, failure]);
        let to_start = -(code.len() as i32 + 4);
        code.extend(to_start.to_le_bytes());
    }
}
