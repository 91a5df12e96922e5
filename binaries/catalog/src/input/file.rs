//! Opens one file: a host file, a bare image or a file table, with the files that it names.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use fatlink_files::{self as files, Contents};
use fatlink_image_format::{Binary, FileTable, Image, Modules, PropertySets, names};

use super::device_code::{DeviceCode, Purpose, name_kernels};
use super::environment::Package;
use super::limits::check_work;
use fatlink_image_format::wheel;

/// Smaller files are copied, since a process may hold only some 65000 mappings.
const MAP_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct SharedBytes(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl From<Contents> for SharedBytes {
    fn from(contents: Contents) -> Self {
        Self(Arc::new(contents))
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// The bytes of a file and of those it refers to.
pub struct Input {
    path: PathBuf,
    form: Form,
    package: Option<Package>,
}

enum Form {
    /// With the members of a thin archive.
    Host(SharedBytes, Vec<(PathBuf, Contents)>),
    Bare(SharedBytes),
    Table(Vec<Row>),
}

struct Row {
    path: PathBuf,
    code: Contents,
    properties: PropertySets,
    symbols: Option<String>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, files::read(path)?.into(), None)
    }

    /// A program, library, object or archive, which names no other file.
    pub fn host_file(path: &Path, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            path: path.to_owned(),
            form: Form::Host(SharedBytes(Arc::new(bytes)), Vec::new()),
            package: None,
        }
    }

    pub(super) fn new(path: &Path, shared: SharedBytes, package: Option<Package>) -> Result<Self> {
        let (bytes, name) = (shared.as_ref(), || path.display().to_string());
        ensure!(!wheel::is_wheel(bytes), "{}: it is a wheel; name one of the files in it", name());
        let form = if bytes.starts_with(&object::archive::THIN_MAGIC) {
            let members = thin_members(path, bytes).with_context(name)?;
            Form::Host(shared, members)
        } else if Binary::is_host_file(bytes) || Binary::is_syclbin(bytes) {
            Form::Host(shared, Vec::new())
        } else if bytes.starts_with(b"[")
            && let Some(table) = file_table(bytes).with_context(name)?
        {
            let row = |row| read_row(path, &table, row).context(format!("line {}", row + 2));
            Form::Table((0..table.row_count()).map(row).collect::<Result<_>>().with_context(name)?)
        } else {
            Form::Bare(shared)
        };
        Ok(Self { path: path.to_owned(), form, package })
    }

    pub fn read(&self, purpose: Purpose) -> Result<DeviceCode<'_>> {
        let code = match &self.form {
            Form::Host(bytes, members) => self.read_host(bytes.as_ref(), members, purpose),
            Form::Bare(bytes) => DeviceCode::of_bare_image(&self.path, bytes.as_ref()),
            Form::Table(rows) => {
                let images = rows.iter().map(Row::image).collect();
                Ok(DeviceCode { images, ..DeviceCode::empty(&self.path, "file table") })
            }
        };
        let mut code = code.with_context(|| self.path.display().to_string())?;
        code.host.environment.package.clone_from(&self.package);
        if purpose != Purpose::Loading {
            let compressed = code.images.iter().filter(|image| image.is_compressed());
            check_work(&self.path, compressed.filter_map(|image| image.size().ok()))?;
        }
        if let Form::Table(rows) = &self.form {
            for (image, row) in code.images.iter_mut().zip(rows) {
                if row.symbols.is_none() {
                    name_kernels(image).with_context(|| row.path.display().to_string())?;
                }
            }
        }
        Ok(code)
    }

    fn read_host<'a>(
        &'a self,
        bytes: &'a [u8],
        members: &'a [(PathBuf, Contents)],
        purpose: Purpose,
    ) -> Result<DeviceCode<'a>> {
        let binary = Binary::read(bytes)?;
        ensure!(
            binary.external_members.len() == members.len(),
            "a thin archive holds no code; open its members"
        );
        let mut modules = Modules::default();
        if purpose == Purpose::Running {
            modules = Modules::find_quickly(bytes)?;
            modules.all.retain(|module| !module.records.is_empty());
        } else if purpose != Purpose::Loading {
            modules = Modules::find(bytes, &binary)?;
            for (path, bytes) in members.iter().filter(|(_, bytes)| Binary::is_host_file(bytes)) {
                let found = Binary::read(bytes).and_then(|member| Modules::find(bytes, &member));
                modules.append(
                    found.with_context(|| path.display().to_string())?,
                    path.to_string_lossy(),
                );
            }
        }
        let mut code = DeviceCode::of_archive(&self.path, bytes, binary, members, purpose)?;
        code.add_modules(modules)?;
        Ok(code)
    }
}

impl Row {
    fn image(&self) -> Image<'_> {
        let mut image = Image::bare(&self.code, self.properties.clone());
        image.member = Some(self.path.to_string_lossy());
        let symbols = self.symbols.iter().flat_map(|symbols| symbols.lines());
        image.entries.extend(symbols.filter(|line| !line.is_empty()).map(Into::into));
        image
    }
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
