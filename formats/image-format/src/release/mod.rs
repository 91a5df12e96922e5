//! The releases of DPC++ that fatlink knows, and how a file tells which one it belongs to.

mod aspect;
mod evidence;
mod table;

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

pub use aspect::AspectId;
pub use evidence::Releases;
pub use table::Conventions;
use table::RELEASES;

/// A row of the table, shown as `2025.3`. Its [`Conventions`] are reached as its fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release(u8);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}, which this fatlink does not know; it knows DPC++ {all}", all = Releases::ALL)]
pub struct UnknownRelease {
    name: String,
    is_older: bool,
}

impl UnknownRelease {
    /// What it counts as in an image. The releases before the table have the first row's records
    /// and aspect numbers.
    pub fn releases(&self) -> Releases {
        if self.is_older { Release(0).into() } else { Releases::UNKNOWN }
    }
}

impl Release {
    /// What is written where nothing tells the release. Users' builds rely on it.
    pub const DEFAULT: Self = Self::find(2025, 3).unwrap();
    pub const OLDEST: Self = Self(0);
    pub const NEWEST: Self = Self(RELEASES.len() as u8 - 1);

    /// From the oldest to the newest.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..=Self::NEWEST.0).map(Self)
    }

    pub const fn find(year: u32, update: u32) -> Option<Self> {
        let mut row = 0;
        while row < RELEASES.len() {
            if RELEASES[row].version.0 == year && RELEASES[row].version.1 == update {
                return Some(Self(row as u8));
            }
            row += 1;
        }
        None
    }

    /// What this release means by a number.
    pub fn aspect(self, number: u32) -> AspectId {
        self.aspects.aspect(number)
    }

    /// `None` if this release has no such aspect.
    pub fn aspect_number(self, aspect: AspectId) -> Option<u32> {
        self.aspects.number(aspect)
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Deref for Release {
    type Target = Conventions;

    fn deref(&self) -> &'static Conventions {
        &RELEASES[usize::from(self.0)]
    }
}

/// Takes `2026.2` or `2026.2.1`.
impl FromStr for Release {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let mut numbers = text.trim().split('.').map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(year)), Some(Ok(update))) => {
                Self::find(year, update).ok_or_else(|| UnknownRelease {
                    name: format!("DPC++ {year}.{update}"),
                    is_older: (year, update) < Self::OLDEST.version,
                })
            }
            _ => Err(UnknownRelease { name: format!("the release {text:?}"), is_older: false }),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.version.0, self.version.1)
    }
}

impl fmt::Debug for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
