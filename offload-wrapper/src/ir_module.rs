//! Prints wrapped images as textual LLVM IR, in the syntax that every LLVM from 15 on reads.
//!
//! LLVM's strings take any byte but `"` and `\` as it is, so the text is hardly larger than the
//! code. Large code bypasses IR, where it would be copied several times: the assembler includes it.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use fatlink_image_format::layout::sections;

use crate::blob::{Blob, unreadable};
use crate::store::BlobId;
use crate::tables::{Base, HOOKS, Word};
use crate::{Error, Placement, Wrapped};

const CONSTANTS: &str = "@sycl_offloading.constants";
const RECORDS: &str = "@sycl_offloading.records";

pub fn write(wrapped: &Wrapped, output: &mut impl Write) -> Result<(), Error> {
    writeln!(output, "source_filename = \"offload.wrapper.object\"")?;
    writeln!(output, "target triple = {}", Quoted(wrapped.host.triple()))?;
    if wrapped.tables.descriptors.is_empty() {
        return Ok(());
    }
    let mut printer = Printer { wrapped, output, code_prefix: "sycl_offloading.code".into() };
    if wrapped.placement == Placement::Ordinary {
        printer.code_as_constants()?;
    } else {
        printer.code_as_assembly()?;
    }
    printer.tables()?;
    if wrapped.register {
        printer.hooks()?;
    }
    Ok(())
}

struct Printer<'a, W> {
    wrapped: &'a Wrapped<'a>,
    output: W,
    code_prefix: String,
}

impl<W: Write> Printer<'_, W> {
    fn code_as_constants(&mut self) -> Result<(), Error> {
        for section in &self.wrapped.code_sections {
            let alignment = section.alignment;
            for &id in &section.blobs {
                let blob = self.wrapped.store.blob(id);
                let (prefix, length) = (&self.code_prefix, blob.len());
                write!(self.output, "@{prefix}.{} = private constant [{length} x i8] c\"", id.0)?;
                blob.copy_to(&mut Escaped::for_ir(&mut self.output))?;
                writeln!(self.output, "\", section {}, align {alignment}", Quoted(&section.name))?;
            }
        }
        Ok(())
    }

    fn code_as_assembly(&mut self) -> Result<(), Error> {
        let Wrapped { placement, store, code_sections, tables, host, .. } = self.wrapped;
        // Link-time optimization joins the assembly of all modules, and cannot rename labels.
        let mut identity = blake3::Hasher::new();
        identity.update(&tables.constants).update(&store.bytes().to_le_bytes());
        self.code_prefix = format!(".Lsycl_offloading.{}", &identity.finalize().to_hex()[..16]);

        let flags = placement.section_flags(host.machine).0;
        let kind = if *placement == Placement::Note { "note" } else { "progbits" };
        for (number, section) in code_sections.iter().enumerate() {
            // The assembler takes a section's name as it stands, with no escapes.
            let name = section.name.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "_");
            self.assembly(format!(
                ".pushsection \"{name}\",\"{flags:#x}\",%{kind},unique,{number}"
            ))?;
            for &id in &section.blobs {
                self.assembly(format!(".balign {}", section.alignment))?;
                self.include(id)?;
            }
            self.assembly(".popsection")?;
        }
        for id in code_sections.iter().flat_map(|section| &section.blobs) {
            writeln!(
                self.output,
                "@{}.{} = external dso_local constant i8",
                self.code_prefix, id.0
            )?;
        }
        Ok(())
    }

    fn include(&mut self, id: BlobId) -> Result<(), Error> {
        let (placement, blob) = (self.wrapped.placement, self.wrapped.store.blob(id));
        let (before, after) = placement.frame(blob.len());
        let bytes = |bytes: Vec<u8>| Blob::Memory(bytes.into());

        self.directive(".ascii", &bytes(before), "")?;
        self.assembly(format!("{}.{}:", self.code_prefix, id.0))?;
        if let Blob::File { path, bytes: length } = blob {
            // This also resolves names such as /dev/stdin, which mean something else to clang.
            let real = path.canonicalize().map_err(unreadable(path))?;
            let name = bytes(real.as_os_str().as_bytes().into());
            self.directive(".incbin", &name, &format!(",0,{length}"))?;
        } else {
            self.directive(".ascii", blob, "")?;
        }
        self.directive(".ascii", &bytes(after), "")
    }

    fn assembly(&mut self, line: impl AsRef<str>) -> io::Result<()> {
        writeln!(self.output, "module asm {}", Quoted(line.as_ref()))
    }

    fn directive(&mut self, name: &str, string: &Blob, rest: &str) -> Result<(), Error> {
        if string.len() > 0 {
            write!(self.output, "module asm \"{name} \\22")?;
            string.copy_to(&mut Escaped::for_assembly(&mut self.output))?;
            writeln!(self.output, "\\22{rest}\"")?;
        }
        Ok(())
    }

    fn tables(&mut self) -> io::Result<()> {
        let tables = &self.wrapped.tables;
        let length = tables.constants.len();
        write!(self.output, "{CONSTANTS} = private constant [{length} x i8] c\"")?;
        Escaped::for_ir(&mut self.output).write_all(&tables.constants)?;
        writeln!(self.output, "\", align 8")?;
        for (table, words) in tables.iter() {
            self.array(format_args!("@{} = internal", table.symbol()), words, "align 8")?;
        }
        for descriptor in &tables.descriptors {
            let linkage = if descriptor.exported { "" } else { " internal" };
            let name = Quoted(&descriptor.symbol);
            self.array(format_args!("@{name} ={linkage}"), &descriptor.words, "align 8")?;
        }
        if !tables.records.is_empty() {
            let place = format!("section \"{}\", align 16", sections::IMAGE_RECORDS);
            self.array(format_args!("{RECORDS} = internal"), &tables.records, &place)?;
            let used = format!("[1 x ptr] [ptr {RECORDS}], section \"llvm.metadata\"");
            writeln!(self.output, "@llvm.used = appending global {used}")?;
        }
        Ok(())
    }

    fn array(&mut self, start: fmt::Arguments, words: &[Word], end: &str) -> io::Result<()> {
        let output = &mut self.output;
        write!(output, "{start} constant [{} x ptr] [", words.len())?;
        for (index, word) in words.iter().enumerate() {
            output.write_all(if index == 0 { b"\n  ptr " } else { b",\n  ptr " })?;
            match *word {
                Word::Number(0) => output.write_all(b"null")?,
                Word::Number(number) => write!(output, "inttoptr (i64 {number} to ptr)")?,
                Word::Pointer(base, offset) => {
                    output.write_all(b"getelementptr (i8, ptr ")?;
                    match base {
                        Base::Constants => output.write_all(CONSTANTS.as_bytes())?,
                        Base::Table(table) => write!(output, "@{}", table.symbol())?,
                        Base::Code(id) => write!(output, "@{}.{}", self.code_prefix, id.0)?,
                    }
                    write!(output, ", i64 {offset})")?;
                }
            }
        }
        writeln!(output, "\n], {end}")
    }

    fn hooks(&mut self) -> io::Result<()> {
        let (output, descriptors) = (&mut self.output, &self.wrapped.tables.descriptors);
        for hook in &HOOKS {
            let (callee, section) = (hook.callee, sections::STARTUP_TEXT);
            writeln!(output, "declare void @{callee}(ptr)")?;
            let mut calls = Vec::new();
            for (number, descriptor) in descriptors.iter().enumerate() {
                let caller = hook.caller(number);
                writeln!(output, "define internal void @{caller}() section \"{section}\" {{")?;
                writeln!(output, "  call void @{callee}(ptr @{})", Quoted(&descriptor.symbol))?;
                writeln!(output, "  ret void\n}}")?;
                calls.push(format!("{{ i32, ptr, ptr }} {{ i32 1, ptr @{caller}, ptr null }}"));
            }
            let list = if hook.at_exit { "llvm.global_dtors" } else { "llvm.global_ctors" };
            let (count, calls) = (calls.len(), calls.join(", "));
            writeln!(
                output,
                "@{list} = appending global [{count} x {{ i32, ptr, ptr }}] [{calls}]"
            )?;
        }
        Ok(())
    }
}

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\"{}\"", self.0.replace('\\', r"\5C").replace('"', r"\22"))
    }
}

/// Writes the inside of a string.
struct Escaped<W> {
    output: W,
    quote: &'static [u8],
    backslash: &'static [u8],
    /// The assembler warns about a line break in a string.
    line_breaks: Option<[&'static [u8]; 2]>,
}

impl<W> Escaped<W> {
    fn for_ir(output: W) -> Self {
        Self { output, quote: br"\22", backslash: br"\\", line_breaks: None }
    }

    /// For a string of the assembler's, inside one of IR.
    fn for_assembly(output: W) -> Self {
        Self {
            output,
            quote: br"\\\22",
            backslash: br"\\\\",
            line_breaks: Some([br"\\n", br"\\r"]),
        }
    }
}

impl<W: Write> Write for Escaped<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut start = 0;
        for (index, byte) in bytes.iter().enumerate() {
            let escape = match (byte, self.line_breaks) {
                (b'"', _) => self.quote,
                (b'\\', _) => self.backslash,
                (b'\n', Some([escape, _])) | (b'\r', Some([_, escape])) => escape,
                _ => continue,
            };
            self.output.write_all(&bytes[start..index])?;
            self.output.write_all(escape)?;
            start = index + 1;
        }
        self.output.write_all(&bytes[start..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
