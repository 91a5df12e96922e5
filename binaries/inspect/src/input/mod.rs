//! Opens what the user names: a host file, a bare image or a file table. Nothing is ever run.

mod walk;
pub mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fatlink_files::{self as files, Contents};
use fatlink_image_format::{
    Binary, BinaryKind, Content, FileTable, HostCode, Image, PropertySets, Unlinked, kernel_code,
    names,
};

use rustc_hash::FxHashSet;

pub use walk::Inputs;

/// Smaller files are copied, since a process may hold only some 65000 mappings.
const MAP_FROM_BYTES: u64 = 1 << 20;
/// Bytes that one command may decompress, or write, for one file.
const MAX_TOTAL_BYTES: u64 = 16 << 30;

pub fn check_work(path: &Path, sizes: impl Iterator<Item = u64>) -> Result<()> {
    let (path, total) = (path.display(), sizes.fold(0, u64::saturating_add));
    ensure!(
        total <= MAX_TOTAL_BYTES,
        "{path}: the images come to {total} bytes; the limit is {MAX_TOTAL_BYTES}"
    );
    Ok(())
}

#[derive(Clone)]
struct SharedBytes(Arc<Contents>);

impl From<Contents> for SharedBytes {
    fn from(contents: Contents) -> Self {
        Self(Arc::new(contents))
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The bytes of a file and of those it refers to.
pub struct Input {
    path: PathBuf,
    form: Form,
}

enum Form {
    /// With the members of a thin archive.
    Host(Arc<Contents>, Vec<(PathBuf, Contents)>),
    Bare(Arc<Contents>),
    Table(Vec<Row>),
}

struct Row {
    path: PathBuf,
    code: Contents,
    properties: PropertySets,
    symbols: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Launches are looked for only where they explain a lack of images.
    Listing,
    Verdicts,
}

/// What an [`Input`] holds.
pub struct DeviceCode<'a> {
    pub path: &'a Path,
    /// Such as "shared library".
    pub kind: &'static str,
    pub images: Vec<Image<'a>>,
    pub unlinked: Vec<Unlinked>,
    /// Kernels that the host code launches and no image lists, after their archive member.
    pub(crate) unlisted_kernels: Vec<(Option<String>, &'a str)>,
    /// It links `libsycl`, or is an object that launches kernels through it.
    pub(crate) uses_sycl_runtime: bool,
    pub file_bytes: u64,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, files::read(path)?.into())
    }

    fn new(path: &Path, SharedBytes(bytes): SharedBytes) -> Result<Self> {
        ensure!(
            !wheel::is_wheel(&bytes),
            "{}: it is a wheel; name one of the files in it",
            path.display()
        );
        let name = || path.display().to_string();
        let form = if bytes.starts_with(&object::archive::THIN_MAGIC) {
            let members = thin_members(path, &bytes).with_context(name)?;
            Form::Host(bytes, members)
        } else if Binary::is_host_file(&bytes) || Binary::is_syclbin(&bytes) {
            Form::Host(bytes, Vec::new())
        } else if bytes.starts_with(b"[")
            && let Some(table) = file_table(&bytes).with_context(name)?
        {
            let row = |row| read_row(path, &table, row).context(format!("line {}", row + 2));
            Form::Table((0..table.row_count()).map(row).collect::<Result<_>>().with_context(name)?)
        } else {
            Form::Bare(bytes)
        };
        Ok(Self { path: path.to_owned(), form })
    }

    pub fn device_code(&self) -> Result<DeviceCode<'_>> {
        self.read(Purpose::Listing)
    }

    fn read(&self, purpose: Purpose) -> Result<DeviceCode<'_>> {
        let mut held = DeviceCode {
            path: &self.path,
            kind: "",
            images: Vec::new(),
            unlinked: Vec::new(),
            unlisted_kernels: Vec::new(),
            uses_sycl_runtime: false,
            file_bytes: 0,
        };
        let filled = match &self.form {
            Form::Host(bytes, members) => held.add_host(bytes, members, purpose),
            Form::Bare(bytes) => held.add_bare(bytes),
            Form::Table(rows) => {
                held.add_rows(rows);
                Ok(())
            }
        };
        filled.with_context(|| self.path.display().to_string())?;
        let compressed = held.images.iter().filter(|image| image.is_compressed());
        check_work(&self.path, compressed.filter_map(|image| image.size().ok()))?;
        if let Form::Table(rows) = &self.form {
            for (image, row) in held.images.iter_mut().zip(rows).filter(|it| it.1.symbols.is_none())
            {
                name_kernels(image).with_context(|| row.path.display().to_string())?;
            }
        }
        Ok(held)
    }
}

impl<'a> DeviceCode<'a> {
    fn add_host(
        &mut self,
        bytes: &'a [u8],
        members: &'a [(PathBuf, Contents)],
        purpose: Purpose,
    ) -> Result<()> {
        let binary = Binary::read(bytes)?;
        self.kind = match binary.kind {
            BinaryKind::Program => "program",
            BinaryKind::SharedLibrary => "shared library",
            BinaryKind::Object => "object",
            BinaryKind::Archive => "archive",
            BinaryKind::Syclbin => "SYCLBIN file",
        };
        self.add_binary(bytes, binary, None, purpose)?;
        for (path, bytes) in members.iter().filter(|(_, bytes)| Binary::is_host_file(bytes)) {
            let added = Binary::read(bytes)
                .and_then(|member| self.add_binary(bytes, member, Some(path), purpose));
            added.with_context(|| path.display().to_string())?;
        }
        if !self.unlisted_kernels.is_empty() {
            let listed: FxHashSet<&str> =
                self.images.iter().flat_map(|it| &it.entries).map(|it| &**it).collect();
            self.unlisted_kernels.retain(|(_, kernel)| !listed.contains(kernel));
        }
        // Sets of virtual functions are named as kernels are, in properties that lie among the host's strings.
        if !self.unlisted_kernels.is_empty() {
            let keys = ["virtual-functions-set", "uses-virtual-functions-set"];
            let lists = self
                .images
                .iter()
                .flat_map(|image| keys.map(|key| image.property(names::VIRTUAL_FUNCTIONS, key)));
            let lists = Vec::from_iter(lists.flatten());
            let sets: FxHashSet<_> =
                lists.iter().filter_map(|it| it.as_str()).flat_map(|it| it.split(',')).collect();
            self.unlisted_kernels.retain(|(_, kernel)| !sets.contains(kernel));
        }
        // An object keeps its unlinked code when it is packed with the images that were made from it.
        let is_lost = |code: &Unlinked| self.unlisted_kernels.iter().any(|it| it.0 == code.member);
        self.unlinked.retain(|code| self.images.is_empty() || is_lost(code));
        Ok(())
    }

    /// `file` is the path of a thin archive's member.
    fn add_binary(
        &mut self,
        bytes: &'a [u8],
        binary: Binary<'a>,
        file: Option<&'a Path>,
        purpose: Purpose,
    ) -> Result<(), fatlink_image_format::ReadError> {
        let is_linked = !binary.images.is_empty() && binary.unlinked.is_empty();
        let host = match purpose {
            Purpose::Listing if is_linked => HostCode::without_launches(bytes)?,
            _ => HostCode::read(bytes, &binary)?,
        };
        let file = file.map(Path::to_string_lossy);
        self.file_bytes += bytes.len() as u64;
        self.uses_sycl_runtime |= binary.links_sycl_runtime() || !host.launches.is_empty();
        for mut image in binary.images.into_iter().chain(host.bundled_images) {
            image.member = file.clone().or(image.member);
            self.images.push(image);
        }
        let name = |member| file.as_deref().map(str::to_owned).or(member);
        self.unlinked.extend(
            binary.unlinked.into_iter().map(|it| Unlinked { member: name(it.member), ..it }),
        );
        let launches = host.launches.into_iter();
        self.unlisted_kernels
            .extend(launches.map(|(member, kernel)| (name(member.map(Into::into)), kernel)));
        Ok(())
    }

    fn add_bare(&mut self, bytes: &'a [u8]) -> Result<()> {
        (self.kind, self.file_bytes) = ("image", bytes.len() as u64);
        let mut image = Image::bare(bytes, PropertySets::default());
        match image.content()? {
            Content::Empty => bail!("no device images: the file is empty"),
            Content::Unknown => bail!(
                "no device images: it is not an ELF file, an archive, a device image or a file table"
            ),
            _ => name_kernels(&mut image)?,
        }
        self.images.push(image);
        Ok(())
    }

    fn add_rows(&mut self, rows: &'a [Row]) {
        self.kind = "file table";
        for row in rows {
            let mut image = Image::bare(&row.code, row.properties.clone());
            image.member = Some(row.path.to_string_lossy());
            let symbols = row.symbols.iter().flat_map(|symbols| symbols.lines());
            image.entries.extend(symbols.filter(|line| !line.is_empty()).map(Into::into));
            self.images.push(image);
        }
    }

    fn is_host_only(&self) -> bool {
        self.images.is_empty() && self.unlisted_kernels.is_empty()
    }

    /// Fails for a file with no images, and says what became of its device code.
    pub fn require_images(&self) -> Result<()> {
        let path = self.path.display();
        match self.unlinked.first() {
            _ if !self.images.is_empty() => Ok(()),
            None => bail!("{path}: no device images in this {}", self.kind),
            Some(_) => {
                bail!("{path}: no device images: {}", self.never_linked().unwrap_or_default())
            }
        }
    }

    pub fn never_linked(&self) -> Option<String> {
        never_linked(&self.unlinked)
    }
}

/// What to tell the user of device code that is not in any image.
pub fn never_linked(unlinked: &[Unlinked]) -> Option<String> {
    let first = unlinked.first()?;
    let targets = match first.targets.join(", ") {
        none if none.is_empty() => none,
        list => format!(" (compiled for {list})"),
    };
    let place = match (&first.member, unlinked.len() - 1) {
        (None, _) => String::new(),
        (Some(member), 0) => format!(" in {member}"),
        (Some(member), more) => format!(" in {member} and {more} more"),
    };
    let cure = match first.dropped {
        true => "the host linker dropped it; link with `icpx -fsycl`",
        false => "link it with `icpx -fsycl`",
    };
    Some(format!(
        "the device code{place}{targets} was never linked: {cure} and the same -fsycl-targets, \
             or give another linker the object that `icpx -fsycl -fsycl-link` makes as well"
    ))
}

/// With no list of entries, the code itself is asked.
fn name_kernels(image: &mut Image) -> Result<()> {
    let kernels = image.read_code(kernel_code)?;
    let names: indexmap::IndexSet<_> = kernels.into_iter().map(|kernel| kernel.name).collect();
    image.entries = names.into_iter().map(Into::into).collect();
    Ok(())
}

fn thin_members(archive: &Path, bytes: &[u8]) -> Result<Vec<(PathBuf, Contents)>> {
    let read = |member| {
        let path = archive.with_file_name("").join(member);
        read_referenced(&path).map(|bytes| (path, bytes))
    };
    Binary::read(bytes)?.external_members.into_iter().map(read).collect()
}

/// `None` for other text that starts with a bracket.
fn file_table(bytes: &[u8]) -> Result<Option<FileTable>> {
    let header = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_table = FileTable::parse(header).is_ok_and(|table| table.has_column(names::CODE_COLUMN));
    Ok(is_table.then(|| FileTable::parse(bytes)).transpose()?)
}

fn read_row(table_path: &Path, table: &FileTable, row: usize) -> Result<Row> {
    // The tools that read a table resolve its paths from the current folder; people move tables.
    let locate = |title| {
        let cell = table.cell(row, title)?;
        let beside = table_path.with_file_name("").join(cell);
        Some(if !cell.exists() && beside.exists() { beside } else { cell.to_owned() })
    };
    let text =
        |path: &Path| anyhow::Ok(String::from_utf8_lossy(&read_referenced(path)?).into_owned());
    let properties = |path: PathBuf| {
        PropertySets::parse(&text(&path)?).with_context(|| path.display().to_string())
    };
    let path = locate(names::CODE_COLUMN).ok_or_else(|| anyhow!("the row names no code"))?;
    Ok(Row {
        code: read_referenced(&path)?,
        properties: locate(names::PROPERTIES_COLUMN)
            .map(properties)
            .transpose()?
            .unwrap_or_default(),
        symbols: locate(names::SYMBOLS_COLUMN).map(|path| text(&path)).transpose()?,
        path,
    })
}

/// A file that another file names. A pipe or a device there could hold us for ever.
fn read_referenced(path: &Path) -> Result<Contents> {
    let cannot_read = || format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(cannot_read)?;
    ensure!(metadata.is_file(), "{}: not a regular file", cannot_read());
    match metadata.len() {
        0 => Ok(Contents::Read(Vec::new())),
        1..MAP_FROM_BYTES => fs::read(path).map(Contents::Read).with_context(cannot_read),
        _ => Ok(files::read(&Path::new(".").join(path))?),
    }
}
