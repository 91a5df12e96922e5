//! The integration header and footer, which are all that the host pass needs of a device pass.
//!
//! Each command's last ones are kept in the cache. An edit to a kernel's body seldom changes them,
//! so the next host pass can start with those, and is kept if the device pass then agrees.

use std::path::Path;
use std::{fs, io};

use fatlink_device_link::driver::Job;
use fatlink_store::{Key, Store};
use memchr::memmem;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Integration {
    pub header: Vec<u8>,
    pub footer: Vec<u8>,
}

/// What is kept of a command's last compile.
#[derive(Serialize, Deserialize)]
pub struct LastCompile {
    pub integration: Integration,
    /// Of its largest pass.
    pub peak_bytes: u64,
    /// Counts the times that the command compiled a source which lacked a kernel of the one before.
    /// Two such objects can meet in one process, as when a generator writes one file again and
    /// again, so each generation has a prefix of its own.
    pub generation: u64,
}

impl Integration {
    pub fn read(header: &Path, footer: &Path) -> io::Result<Self> {
        Ok(Self { header: fs::read(header)?, footer: fs::read(footer)? })
    }

    pub fn write(&self, header: &Path, footer: &Path) -> io::Result<()> {
        fs::write(header, &self.header)?;
        fs::write(footer, &self.footer)
    }

    pub fn has_kernels_of(&self, earlier: &Self) -> bool {
        let own: FxHashSet<_> = self.kernels().collect();
        earlier.kernels().all(|kernel| own.contains(kernel))
    }

    pub fn mentions(&self, prefix: &str) -> bool {
        [&self.header, &self.footer]
            .iter()
            .any(|text| memmem::find(text, prefix.as_bytes()).is_some())
    }

    /// The header lists their names in quotes, one on each line.
    fn kernels(&self) -> impl Iterator<Item = &[u8]> {
        let quoted =
            self.header.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"  \""));
        quoted.filter_map(|rest| rest.split(|&byte| byte == b'"').next())
    }

    /// Without the kernels' places in the source, if `host` seems to compile them out. Each is
    /// replaced by `#error`, so a pass that does reach one fails, and is run again.
    pub fn as_seen_by(&self, host: &Job) -> Self {
        let defines = host.has("-DNDEBUG")
            || host.arguments.windows(2).any(|pair| pair[0] == "-D" && pair[1] == "NDEBUG");
        // DWARF 5 holds a checksum of the header.
        if !defines || host.has("-dwarf-version=5") {
            return self.clone();
        }
        let mut lines: Vec<_> = self.header.split_inclusive(|&byte| byte == b'\n').collect();
        for at in 2..lines.len() {
            if lines[at - 2] == b"#ifndef NDEBUG\n"
                && lines[at - 1].trim_ascii_start().starts_with(b"return ")
                && lines[at] == b"#else\n"
            {
                lines[at - 1] = b"#error\n";
            }
        }
        Self { header: lines.concat(), footer: self.footer.clone() }
    }
}

impl LastCompile {
    pub fn load(store: &Store, key: &Key) -> Option<Self> {
        postcard::from_bytes(&store.peek(key)?).ok()
    }

    pub fn save(&self, store: &Store, key: &Key) {
        store.put(key, &postcard::to_stdvec(self).expect("plain data can be written"));
    }
}
