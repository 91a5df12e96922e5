//! Which DPC++ wrote a module. Its runtime expects the properties of its own post-link tool.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl Release {
    pub const OLDEST: Self = Self(2024, 2);
    pub const NEWEST: Self = Self(2025, 3);

    /// Other producers, such as upstream clang, are treated like the newest release.
    pub fn of(producer: &[u8]) -> Self {
        let parse = || {
            let version =
                str::from_utf8(producer).ok()?.strip_prefix("Intel.oneAPI.DPCPP.Compiler_")?;
            let mut numbers = version.split('.').map(str::parse);
            Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
        };
        parse().unwrap_or(Self::NEWEST)
    }

    pub fn has_properties_flag(self) -> bool {
        self >= Self(2025, 0)
    }

    pub fn states_work_group_size_without_split(self) -> bool {
        self < Self(2025, 2)
    }

    pub fn has_sub_group_size_metadata(self) -> bool {
        self >= Self(2025, 2)
    }

    /// Earlier runtimes load these conversions by a bit in the device-library mask.
    pub fn imports_bfloat16(self) -> bool {
        self >= Self(2025, 3)
    }
}
