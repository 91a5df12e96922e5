//! Where the code of images waits until the object is written: in memory, or for a big link in files.

use std::borrow::Cow;
use std::fs;

use anyhow::{Context, Result};
use fatlink_back_ends::Spool;
use fatlink_files::ScratchFolder;
use fatlink_offload_wrapper::Code;

pub struct Parking<'a> {
    place: Option<(&'a Spool, ScratchFolder)>,
    count: usize,
}

impl<'a> Parking<'a> {
    /// `spool` holds the outputs that the code is made of.
    pub fn new(spool: Option<&'a Spool>) -> Result<Self> {
        let place = match spool.filter(|spool| spool.is_in_use()) {
            Some(spool) => {
                Some((spool, ScratchFolder::new().context("cannot make a temporary folder")?))
            }
            None => None,
        };
        Ok(Self { place, count: 0 })
    }

    pub fn park<'b>(&mut self, code: Cow<'b, [u8]>) -> Code<'b> {
        let Some((spool, folder)) = &self.place else { return Code::Bytes(code) };
        self.count += 1;
        let path = folder.path().join(self.count.to_string());
        let written = fs::write(&path, &code);
        spool.release();
        // A full disk only costs the memory.
        if written.is_ok() { Code::File(path) } else { Code::Bytes(code) }
    }
}
