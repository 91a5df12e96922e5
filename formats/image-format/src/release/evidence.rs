//! Each sign in a file allows some releases. What it belongs to is what all of them allow.

use std::fmt;
use std::ops::BitAnd;

use super::{AspectId, Release, UnknownRelease};
use crate::{PropertyValue, names};

/// The releases that some evidence leaves possible. It is empty if the evidence contradicts itself
/// or points outside the table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Releases {
    rows: u32,
    /// Nothing in the table can be assumed, not even what all rows agree on.
    is_outside_table: bool,
}

impl Releases {
    /// No evidence.
    pub const ALL: Self = Self { rows: (2 << Release::NEWEST.0) - 1, is_outside_table: false };
    /// A release that the table lacks.
    pub const UNKNOWN: Self = Self { rows: 0, is_outside_table: true };

    pub fn matching(test: impl Fn(Release) -> bool) -> Self {
        let rows = Release::all()
            .filter(|&release| test(release))
            .fold(0, |rows, release| rows | 1 << release.0);
        Self { rows, is_outside_table: rows == 0 }
    }

    /// Version 1 of the record has the fields of version 2.
    pub fn with_image_record(version: u16) -> Self {
        Self::matching(|release| release.image_record.version == version.max(2))
    }

    pub(crate) fn with_offload_binary(version: u32) -> Self {
        Self::matching(|release| release.offload_binary >= version)
    }

    /// For a file that needs `libsycl.so.MAJOR`. Older runtimes than the table's number aspects as
    /// its first row does.
    pub fn with_runtime(major: u32) -> Self {
        Self::matching(|release| release.runtime == major.max(Release(0).runtime))
    }

    /// For a file that needs these shared libraries.
    pub(crate) fn with_libraries(needed: &[&[u8]]) -> Self {
        let major = |name: &&[u8]| {
            let (library, major) = str::from_utf8(name).ok()?.split_once(".so.")?;
            if matches!(library, "libsycl" | "libsycl-preview") { major.parse().ok() } else { None }
        };
        needed.iter().find_map(major).map_or(Self::ALL, Self::with_runtime)
    }

    /// `property` looks up a set's key. fatlink's own statement outranks the mask, because it
    /// stays in an image that is wrapped for a later release than compiled it.
    pub(crate) fn with_properties(property: impl Fn(&str, &str) -> Option<PropertyValue>) -> Self {
        if let Some(stated) = property(names::IMAGE_FACTS, names::RELEASE) {
            let release = stated.as_str().and_then(|text| text.parse::<Release>().ok());
            return release.map_or(Self::UNKNOWN, Self::from);
        }
        match property(names::DEVICE_LIBRARY_MASK, names::MASK) {
            Some(_) => Self::matching(|release| release.has_device_library_mask),
            // Property files that were written by hand have no mask either.
            None => Self::ALL,
        }
    }

    /// For the producer of a bitcode module, or what a compiler prints for `--version`. An
    /// open-source build counts as the releases that are built on its LLVM.
    pub fn of_compiler(identification: &str) -> Result<Self, UnknownRelease> {
        const INTEL: [&str; 2] = ["Intel.oneAPI.DPCPP.Compiler_", "oneAPI DPC++/C++ Compiler "];
        const OPEN_SOURCE: [&str; 3] = ["clang version ", "LLVM version ", "LLVM"];
        let version_after = |marks: &[&str]| {
            let rest = marks.iter().find_map(|mark| identification.split_once(mark))?.1;
            rest.split_whitespace().next()
        };
        if let Some(version) = version_after(&INTEL) {
            return version.parse::<Release>().map(Self::from);
        }
        let llvm =
            version_after(&OPEN_SOURCE).and_then(|version| version.split('.').next()?.parse().ok());
        llvm.map_or(Ok(Self::ALL), Self::on_llvm)
    }

    fn on_llvm(major: u32) -> Result<Self, UnknownRelease> {
        if major > Release::NEWEST.llvm {
            return Err(UnknownRelease { name: format!("LLVM {major}"), is_older: false });
        }
        // Half a year of builds share a major version, so the first of them are still like the
        // last release on the version before.
        let major = major.max(Release(0).llvm);
        let before = Release::all().rfind(|release| release.llvm < major);
        Ok(Self::matching(|release| release.llvm == major || Some(release) == before))
    }

    pub fn contains(self, release: Release) -> bool {
        self.rows >> release.0 & 1 == 1
    }

    /// From the oldest to the newest.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Release> {
        Release::all().filter(move |&release| self.contains(release))
    }

    pub fn is_outside_table(self) -> bool {
        self.is_outside_table
    }

    /// The release to write for: the default if that is possible, else the newest that is.
    pub fn choose(self) -> Option<Release> {
        if self.contains(Release::DEFAULT) { Some(Release::DEFAULT) } else { self.iter().last() }
    }

    /// What all of these releases mean by a number. Where they differ, it has no name.
    pub fn aspect(self, number: u32) -> AspectId {
        let contradictory = self.rows == 0 && !self.is_outside_table;
        let mut releases = if contradictory { Self::ALL } else { self }.iter();
        let first = releases.next().map(|first| (first.aspects, first.aspect(number)));
        let agreed = first.filter(|&(numbering, aspect)| {
            releases.all(|other| other.aspects == numbering || other.aspect(number) == aspect)
        });
        agreed.map_or(AspectId::unnamed(number), |(_, aspect)| aspect)
    }
}

impl Default for Releases {
    fn default() -> Self {
        Self::ALL
    }
}

impl From<Release> for Releases {
    fn from(release: Release) -> Self {
        Self { rows: 1 << release.0, is_outside_table: false }
    }
}

impl BitAnd for Releases {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        let is_outside_table = self.is_outside_table || other.is_outside_table;
        Self { rows: self.rows & other.rows, is_outside_table }
    }
}

/// `2025.3`, `2026.0 to 2026.2` or `unknown`.
impl fmt::Display for Releases {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut releases = self.iter();
        match (releases.next(), releases.next_back()) {
            (Some(first), Some(last)) => write!(out, "{first} to {last}"),
            (Some(only), None) => write!(out, "{only}"),
            (None, _) => out.write_str("unknown"),
        }
    }
}

impl fmt::Debug for Releases {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PropertySets;

    #[test]
    fn a_number_has_a_name_only_where_the_evidence_settles_it() {
        let (old, new) = (Releases::with_image_record(2), Releases::with_image_record(3));
        let read =
            |releases: Releases| [6, 27, 53].map(|number| releases.aspect(number).to_string());
        assert_eq!(read(old), ["fp64", "usm_atomic_shared_allocations", "ext_intel_esimd"]);
        assert_eq!(read(new), ["fp64", "atomic64", "ext_intel_matrix"]);
        assert_eq!(read(Releases::ALL), ["fp64", "27", "53"]);
        assert_eq!(read(old & Releases::with_runtime(9)), ["fp64", "27", "53"]);
        assert_eq!(read(new & Releases::with_runtime(10)), ["6", "27", "53"]);
    }

    #[test]
    fn compilers_are_told_by_their_own_words() {
        let of = |text| {
            Releases::of_compiler(text)
                .map(|releases| releases.to_string())
                .map_err(|error| error.name)
        };
        assert_eq!(of("Intel.oneAPI.DPCPP.Compiler_2025.3.2").unwrap(), "2025.3");
        assert_eq!(of("Intel(R) oneAPI DPC++/C++ Compiler 2026.1.0 (2026.1.0)").unwrap(), "2026.1");
        assert_eq!(of("LLVM22.0.0git").unwrap(), "2025.3 to 2026.1");
        assert_eq!(of("Debian clang version 23.1.0").unwrap(), "2026.1 to 2026.2");
        assert_eq!(of("Intel.oneAPI.DPCPP.Compiler_2027.0.0").unwrap_err(), "DPC++ 2027.0");
        assert_eq!(of("LLVM24.0.0git").unwrap_err(), "LLVM 24");
    }

    #[test]
    fn a_stated_release_outranks_the_mask() {
        let mut sets = PropertySets::default();
        assert_eq!(sets.releases(), Releases::ALL);
        sets.insert(names::DEVICE_LIBRARY_MASK, names::MASK, PropertyValue::U32(0));
        assert_eq!(sets.releases().to_string(), "2024.2 to 2025.3");
        sets.insert(names::IMAGE_FACTS, names::RELEASE, PropertyValue::bytes("2026.2"));
        assert_eq!(sets.releases().to_string(), "2026.2");
        sets.insert(names::IMAGE_FACTS, names::RELEASE, PropertyValue::bytes("2031.0"));
        assert!(sets.releases().is_outside_table());
    }
}
