//! A wheel's `RECORD`, which lists the hash and size of every other member.

use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fatlink_image_format::wheel::{Member, Wheel};
use indexmap::IndexMap;
use sha2::{Digest as _, Sha256};

use crate::error::{FileError, Result};
use crate::source::Reader;

pub const SUFFIX: &str = ".dist-info/RECORD";
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Default)]
pub struct Digest {
    hasher: Sha256,
    size: u64,
}

impl Digest {
    /// The second and third field of a row.
    fn fields(&self) -> [String; 2] {
        let hash = URL_SAFE_NO_PAD.encode(self.hasher.clone().finalize());
        [format!("sha256={hash}"), self.size.to_string()]
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Record {
    /// Such as `dpnp-0.20.0.dist-info/RECORD`.
    pub name: String,
    rows: Vec<csv::StringRecord>,
    updated: IndexMap<String, Digest>,
}

impl Record {
    pub(super) fn read(wheel: &mut Wheel<Reader>, members: &[Member]) -> Result<Self> {
        let is_record = |member: &&Member| {
            member.name.strip_suffix(SUFFIX).is_some_and(|folder| !folder.contains('/'))
        };
        let [member @ Member { name, .. }] = Vec::from_iter(members.iter().filter(is_record))[..]
        else {
            return Err(FileError::Refused(format!(
                "a zip file is a wheel only with exactly one NAME{SUFFIX}"
            )));
        };
        if member.size > MAX_BYTES {
            return Err(FileError::Refused(format!(
                "{name} is over the limit of {MAX_BYTES} bytes"
            )));
        }
        Self::parse(name.clone(), &wheel.read(member)?)
    }

    pub fn parse(name: String, text: &[u8]) -> Result<Self> {
        let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
        let rows = rows.into_records().collect::<csv::Result<_>>();
        let rows = rows.map_err(|error| FileError::Refused(format!("{name}: {error}")))?;
        Ok(Self { name, rows, updated: IndexMap::new() })
    }

    pub fn lists(&self, member: &str) -> bool {
        self.rows.iter().any(|row| is_same_file(&row[0], member))
    }

    pub fn update(&mut self, member: &str, digest: Digest) {
        let [hash, size] = digest.fields();
        let row = |path: &str| csv::StringRecord::from(vec![path, &hash, &size]);
        let mut is_listed = false;
        for old in self.rows.iter_mut().filter(|old| is_same_file(&old[0], member)) {
            *old = row(&old[0]);
            is_listed = true;
        }
        if !is_listed {
            self.rows.push(row(member));
        }
        self.updated.insert(member.to_owned(), digest);
    }

    pub fn updated(&self, member: &str) -> Option<&Digest> {
        self.updated.get(member)
    }

    pub fn is_signature(&self, member: &str) -> bool {
        [".jws", ".p7s"].iter().any(|suffix| is_same_file(member, &(self.name.clone() + suffix)))
    }

    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        let mut rows =
            self.rows.iter().filter(|row| !row.get(0).is_some_and(|name| self.is_signature(name)));
        rows.try_for_each(|row| writer.write_record(row))?;
        writer.into_inner().map_err(|error| error.into_error())
    }

    /// Installers take the package, its version and its tags from a wheel's file name.
    pub fn doubt_about_name(&self, path: &Path) -> Option<String> {
        let normal = |text: &str| text.to_lowercase().replace('.', "_");
        let package = self.name.strip_suffix(SUFFIX)?;
        let name = path.file_name()?.to_string_lossy();
        let is_valid = normal(&name).starts_with(&format!("{}-", normal(package)))
            && name
                .strip_suffix(".whl")
                .is_some_and(|stem| matches!(stem.split('-').count(), 5 | 6));
        (!is_valid).then(|| {
            format!("pip will refuse the name {name}, which is not {package}-TAGS.whl; give -o a folder to keep the input's name")
        })
    }
}

/// Installers take `./p/x`, `p//x`, `p/q/../x` and `p\x` all for `p/x`.
fn is_same_file(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|path| {
        let mut names = Vec::new();
        for name in path.split(['/', '\\']) {
            match name {
                "" | "." => {}
                ".." if names.last().is_some_and(|last| *last != "..") => _ = names.pop(),
                _ => names.push(name),
            }
        }
        names
    });
    one == other
}
