//! What only an inspector needs of a host file. The run-time library does not pay for it.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::{Binary, launches, unlinked};
use crate::elf::{self, Elf};
use crate::error::{Result, text};
use crate::{Image, archive};

#[derive(Default)]
pub struct HostCode<'a> {
    /// Each kernel that the host code can launch, after the archive member that does.
    pub launches: Vec<(Option<Cow<'a, str>>, &'a str)>,
    /// From `-fno-sycl-rdc`: finished images that the compiler driver unpacks when it links.
    pub bundled_images: Vec<Image<'a>>,
}

impl<'a> HostCode<'a> {
    /// `binary` is what [`Binary::read`] made of the same bytes.
    pub fn read(bytes: &'a [u8], binary: &Binary) -> Result<Self> {
        Self::gather(bytes, Some(&binary.images))
    }

    /// As [`Self::read`] with no launches, which take a search of all read-only data.
    pub fn without_launches(bytes: &'a [u8]) -> Result<Self> {
        Self::gather(bytes, None)
    }

    /// Whether what looks like a launch is only a piece of one of the `sorted` names.
    pub fn is_piece_of_name(launch: &str, sorted: &[&str]) -> bool {
        launches::is_piece_of_name(launch, sorted)
    }

    fn gather(bytes: &'a [u8], images: Option<&[Image]>) -> Result<Self> {
        let mut host = Self::default();
        if bytes.starts_with(elf::MAGIC) {
            host.add(bytes, None, 0, images)?;
        } else if bytes.starts_with(archive::MAGIC) {
            for member in archive::members(bytes)? {
                let is_object =
                    |member: &&[u8]| member.starts_with(elf::MAGIC) && Binary::is_host_file(member);
                if let Some(object) = member.bytes.filter(is_object) {
                    host.add(object, Some(text(member.name)), member.offset, images)
                        .map_err(|error| error.within(member.offset))?;
                }
            }
        }
        Ok(host)
    }

    /// `bytes` start at `offset` of the file, and `images` are those of the whole file. Without
    /// them, launches are not looked for.
    fn add(
        &mut self,
        bytes: &'a [u8],
        member: Option<Cow<'a, str>>,
        offset: u64,
        images: Option<&[Image]>,
    ) -> Result<()> {
        let file = Elf::parse(bytes)?;
        if let Some(images) = images {
            let code = images.iter().filter_map(|image| {
                let start = image.offset.checked_sub(offset)?;
                Some(start..start.saturating_add(image.stored.len() as u64))
            });
            let kernels = launches::find(&file, code)?;
            self.launches.extend(kernels.into_iter().map(|kernel| (member.clone(), kernel)));
        }
        let mut bytes_left = bytes.len();
        for section in unlinked::wrapped_objects(&file) {
            let (start, object) = (section.sh_offset(LE), file.data(section)?);
            // Sections may overlap.
            let Some(left) = bytes_left.checked_sub(object.len()) else { break };
            bytes_left = left;
            let wrapped = Binary::read(object).map_err(|error| error.within(start))?;
            let placed = |image: Image<'a>| image.within(offset + start, member.clone());
            self.bundled_images.extend(wrapped.images.into_iter().map(placed));
        }
        Ok(())
    }
}
