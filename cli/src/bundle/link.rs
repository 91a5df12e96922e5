//! Joins the inputs of a target, and the device libraries that they call, into one module.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use fatlink_back_ends::{Action, Argument, Blob, Kind, Runner, Slot, Toolchain, llvm_link};
use fatlink_post_link::SANITIZERS;

use super::inputs::{Input, mentions};
use super::libraries::{Library, device_libraries};

pub struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub runner: &'a Runner,
}

impl Linker<'_> {
    pub fn link<'i>(&self, inputs: &[&'i Input]) -> Result<Cow<'i, [u8]>> {
        let mut module = match inputs {
            [only] => Cow::from(&only.bitcode),
            _ => self
                .run(&inputs.iter().map(|it| &*it.bitcode).collect::<Vec<_>>(), Vec::new())?
                .into(),
        };
        if let Some(caller) = inputs.iter().find(|input| input.calls_libraries) {
            let sanitizer = SANITIZERS.into_iter().find(|(table, _)| mentions(&module, table));
            let sanitizer = sanitizer.map(|(_, library)| library);
            let libraries = device_libraries(self.toolchain, caller.family(), sanitizer)?;
            ensure!(
                !libraries.is_empty() || !caller.is_sycl(),
                "DPC++'s device libraries are not near {}; put icpx on PATH",
                self.toolchain.tool(Kind::LlvmLink)?.path().display()
            );
            if !libraries.is_empty() {
                module = self.run(&[&module], libraries)?.into();
            }
        }
        Ok(module)
    }

    /// Turns textual IR into bitcode.
    pub fn assemble(&self, text: &[u8]) -> Result<Vec<u8>> {
        self.run(&[text], Vec::new())
    }

    fn run(&self, modules: &[&[u8]], libraries: Vec<Library>) -> Result<Vec<u8>> {
        let mut inputs: Vec<_> = modules.iter().map(|module| Blob::from(module.to_vec())).collect();
        let argument = |library| match library {
            Library::File(path) => Argument::text(path),
            Library::Extracted(bitcode) => {
                inputs.push(bitcode.into());
                Argument::file(Slot::Input(inputs.len() - 1))
            }
        };
        let libraries = libraries.into_iter().map(argument).collect();
        let command =
            llvm_link::command(self.toolchain.tool(Kind::LlvmLink)?, modules.len(), libraries);
        let action = Action { command, inputs, label: "the inputs".into() };
        Ok(self.runner.run(&action)?.output.file.to_vec())
    }
}
